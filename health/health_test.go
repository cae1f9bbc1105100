package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/seenlog/seenlog/health"
	"github.com/seenlog/seenlog/repository"
)

// stats stands for a repository or a consumer.
type stats[S any] struct{ snapshot S }

func (s stats[S]) Stats() S { return s.snapshot }

func get(handler http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	return answer
}

func expect(t *testing.T, want string, checks ...health.Check) {
	t.Helper()
	ready, live := get(health.Readiness(checks...)), get(health.Liveness(checks...))
	if got := fmt.Sprint(ready.Code, live.Code, " ", ready.Body); got != want+"\n" || live.Body.String() != ready.Body.String() {
		t.Errorf("got %q and %q, want %q", got, live.Body, want)
	}
}

func TestRepository(t *testing.T) {
	for state, codes := range map[repository.State]string{
		repository.StateLive: "200 200", repository.StateReplaying: "503 200", repository.StateDisconnected: "503 200",
		repository.StateFailed: "503 503", repository.StateClosed: "503 503",
	} {
		expect(t, codes+" repository "+string(state), health.Repository(stats[repository.Stats]{repository.Stats{State: state}}))
	}
}

func TestTheWorstCheckDecides(t *testing.T) {
	check := func(name string, status health.Status) health.Check {
		return health.Check{Name: name, Status: func() health.Status { return status }}
	}
	up := check("a", health.Status{State: "up", Ready: true})
	expect(t, "200 200 ")
	expect(t, "503 200 b slow, a up", check("b", health.Status{State: "slow"}), up)
	expect(t, "503 503 a up, b gone", up, check("b", health.Status{State: "gone", Ready: true, Stopped: true}))
	expect(t, "503 200 b has no Status function", health.Check{Name: "b"})
}

func Example() {
	repo, _ := repository.NewMemory(repository.Config{})
	defer repo.Close()

	routes := http.NewServeMux()
	routes.Handle("GET /readyz", health.Readiness(health.Repository(repo)))
	routes.Handle("GET /healthz", health.Liveness(health.Repository(repo)))

	answer := httptest.NewRecorder()
	routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 200 repository live
}
