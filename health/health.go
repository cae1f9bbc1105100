// Package health answers the probes of an orchestrator or a load balancer, for a repository, a
// consumer and any other part of a service.
//
// The handlers read states from memory and never wait for Kafka. They do no authentication.
package health

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/seenlog/seenlog/repository"
)

// Status is how one part of a service is doing.
type Status struct {
	// State is a word or two for whoever reads the answer, such as "replaying".
	State string
	// Ready means that the part does its work now.
	Ready bool
	// Stopped means that it never will again, so only a restart helps. An outage of Kafka is not that.
	Stopped bool
}

// Check names a part of a service, and asks how it is doing.
type Check struct {
	Name string
	// Status is called for each probe. It must be quick, and safe for concurrent use.
	Status func() Status
}

// Repository is ready while the repository is live, and stopped once it has failed or is closed.
func Repository(source interface{ Stats() repository.Stats }) Check {
	return Check{Name: "repository", Status: func() Status {
		state := source.Stats().State
		return Status{
			State: string(state), Ready: state == repository.StateLive,
			Stopped: state == repository.StateFailed || state == repository.StateClosed,
		}
	}}
}

// Readiness answers 200 while every check is ready, and else 503. It belongs at /readyz.
// The body gives each state, as in "repository live, consumer running".
func Readiness(checks ...Check) http.Handler {
	return probe(checks, func(s Status) bool { return s.Ready && !s.Stopped })
}

// Liveness answers 200 until a check has stopped, and then 503. It belongs at /healthz.
// The body is that of [Readiness].
func Liveness(checks ...Check) http.Handler {
	return probe(checks, func(s Status) bool { return !s.Stopped })
}

func probe(checks []Check, passes func(Status) bool) http.Handler {
	checks = slices.Clone(checks)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		code, states := http.StatusOK, make([]string, len(checks))
		for i, check := range checks {
			status := Status{State: "has no Status function"}
			if check.Status != nil {
				status = check.Status()
			}
			if !passes(status) {
				code = http.StatusServiceUnavailable
			}
			states[i] = check.Name + " " + status.State
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(code)
		fmt.Fprintln(w, strings.Join(states, ", "))
	})
}
