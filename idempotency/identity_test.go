package idempotency_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/idempotency"
	"github.com/seenlog/seenlog/repository"
)

const randomKey = "3f2b8c1e-9d4a-4e7b-8a61-0c5d2e9f7b13"

func byToken() idempotency.Config {
	return idempotency.Config{Scope: idempotency.ScopeHeader("Authorization")}
}

func TestARetryUnderARefreshedTokenDoesNotRunAgain(t *testing.T) {
	s := serve(t, byToken(), echo)
	first := s.post(randomKey, "5", "Authorization", "old")
	same, other := s.post(randomKey, "5", "Authorization", "new"), s.post(randomKey, "6", "Authorization", "new")
	s.expectProblem(same, 422, "caller_changed")
	if same.body != other.body || strings.Contains(same.body, first.body) {
		t.Errorf("another caller got %q for the first body, and %q for another", same.body, other.body)
	}
	s.expectProblem(s.post(randomKey, "6", "Authorization", "old"), 422, "key_reused")
	s.expectReplay(s.post(randomKey, "5", "Authorization", "old"), first)
	s.expectOutcomes(1, outcomes{idempotency.Stored: 1, idempotency.Conflict: 3, idempotency.Replayed: 1})
}

func TestARefreshedTokenIsToldHowTheFirstRequestStands(t *testing.T) {
	started, proceed := make(chan struct{}), make(chan struct{})
	s := serve(t, byToken(), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "expired" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		close(started)
		<-proceed
		panic(http.ErrAbortHandler)
	})
	s.expect(s.post(randomKey, "5", "Authorization", "expired"), 401, "")
	first := make(chan answer)
	go func() { first <- s.post(randomKey, "5", "Authorization", "old") }()
	<-started
	for _, body := range []string{"5", "6"} {
		s.expectProblem(s.post(randomKey, body, "Authorization", "new"), 409, "in_progress")
	}
	close(proceed)
	<-first
	for _, body := range []string{"5", "6"} {
		s.expectProblem(s.post(randomKey, body, "Authorization", "new"), 502, "outcome_unknown")
	}
}

func TestCallersMayShareAKeyThatIsNotRandom(t *testing.T) {
	s := serve(t, byToken(), echo)
	for _, key := range []string{
		"01000000000000000000000A17", strings.Replace(randomKey, "-4e7b", "-5e7b", 1), strings.ReplaceAll(randomKey, "-", ""), "like-" + randomKey,
	} {
		s.expect(s.post(key, "5", "Authorization", "one"), 201, "5 at ")
		s.expect(s.post(key, "6", "Authorization", "two"), 201, "6 at ")
	}
}

func TestAULIDIsRandomToo(t *testing.T) {
	s := serve(t, byToken(), echo)
	for _, key := range []string{"01KDR7Z3M8Q4V6W2X9Y5T1BCNH", "01kdr7z3m8q4v6w2x9y5t1bcnj"} {
		s.expect(s.post(key, "5", "Authorization", "old"), 201, "5 at ")
		s.expectProblem(s.post(key, "5", "Authorization", "new"), 422, "caller_changed")
	}
}

func TestAPlaceholderIsNoKey(t *testing.T) {
	for _, cfg := range []idempotency.Config{byToken(), {Webhook: true, KeyHeader: "Idempotency-Key"}} {
		s := serve(t, cfg, echo)
		for _, key := range []string{"undefined", `"null"`, "00000000-0000-0000-0000-000000000000"} {
			s.expectProblem(s.post(key, "5", "Authorization", "one"), 400, "key_malformed")
		}
		s.expectOutcomes(0, outcomes{idempotency.Invalid: 3})
	}
}

func TestHostsAreToldApartAndReplicasAreNot(t *testing.T) {
	for _, key := range []string{"k", randomKey} {
		s := serve(t, byToken(), echo)
		post := func(host string, headers ...string) answer {
			return s.post(key, "5", append(headers, "Authorization", "one", "Host", host)...)
		}
		a, b, direct := post("a.example"), post("b.example"), post("10.0.0.1:8080")
		s.expectReplay(post("A.example.:443"), a)
		s.expectReplay(post("replica-2", "X-Forwarded-Host", "b.example"), b)
		for _, address := range []string{"10.0.0.2:8081", "[::1]:80", "localhost:1"} {
			s.expectReplay(post(address), direct)
		}
		s.expectOutcomes(3, outcomes{idempotency.Stored: 3, idempotency.Replayed: 5})
	}
	s := serve(t, idempotency.Config{IgnoreHost: true}, echo)
	first := s.post("k", "5", "Host", "a.example")
	s.expectReplay(s.post("k", "5", "Host", "b.example"), first)
}

// A storedV1 is a request, what the second release stored for it, and what that release answered to its retry.
type storedV1 struct {
	Name, Method, Target, Key, Authorization, ContentType, Body string
	ID, Digest, Result                                          string
	Replay                                                      reply
}

type reply struct {
	Status          int
	Header, Trailer http.Header
	Body            string
}

func (v storedV1) send(handler http.Handler) reply {
	w, r := httptest.NewRecorder(), httptest.NewRequest(v.Method, v.Target, strings.NewReader(v.Body))
	r.Header = http.Header{"Idempotency-Key": {v.Key}, "Authorization": {v.Authorization}, "Content-Type": {v.ContentType}}
	handler.ServeHTTP(w, r)
	response := w.Result()
	defer response.Body.Close()
	response.Header.Del("Content-Length")
	return reply{response.StatusCode, response.Header, response.Trailer, w.Body.String()}
}

func TestWhatTheSecondReleaseStoredIsReplayedAndNeverRunAgain(t *testing.T) {
	golden, err := os.ReadFile("testdata/stored-v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for _, cache := range []int{1, 1 << 20} {
		repo := newRepositoryWith(t, repository.Config{ResultCacheSize: cache})
		s := serveFrom(t, repo, idempotency.Config{Scope: func(r *http.Request) (string, error) { return r.Header.Get("Authorization"), nil }}, echo)
		handler := s.server.Config.Handler
		for line := range bytes.Lines(golden) {
			var v storedV1
			if err := json.Unmarshal(line, &v); err != nil {
				t.Fatal(err)
			}
			v.Replay.Header.Del("Content-Length") // which a server adds where it is missing
			digest, _ := hex.DecodeString(v.Digest)
			_, _, err := repo.DoResult(t.Context(), v.ID, repository.ResultOptions{Digest: digest}, func(context.Context) ([]byte, error) {
				if got := v.send(handler); got.Status != http.StatusConflict {
					t.Errorf("%s: while the older replica runs it, a retry got %+v", v.Name, got)
				}
				return []byte(v.Result), nil
			})
			if got := v.send(handler); err != nil || !reflect.DeepEqual(got, v.Replay) {
				t.Errorf("%s: got %+v, %v, want %+v", v.Name, got, err, v.Replay)
			}
			v.Body += "more"
			if got := v.send(handler); got.Status != http.StatusUnprocessableEntity {
				t.Errorf("%s: another body got %+v", v.Name, got)
			}
		}
		s.expectOutcomes(0, outcomes{idempotency.InProgress: 6, idempotency.Replayed: 5, idempotency.Gone: 1, idempotency.Conflict: 6})
	}
}

func TestAnOperatorCanFindAndFreeAnUnknownOutcome(t *testing.T) {
	s := serve(t, byToken(), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Fail") != "" {
			idempotency.ReportUnknown(r.Context())
			http.Error(w, "the bank did not answer", http.StatusServiceUnavailable)
			return
		}
		echo(w, r)
	})
	post := func(headers ...string) answer {
		headers = append(headers, "Idempotency-Key", randomKey, "Authorization", "one", "Host", "shop.example")
		return s.send(t.Context(), "POST", "/v1/cards/4242424242424242/ann@example.com/charge?token=secret", nil, headers...)
	}
	s.expect(post("Fail", "yes"), 503, "did not answer")
	retry := post()
	s.expectProblem(retry, 502, "outcome_unknown")
	listed, err := s.repo.Abandoned(t.Context())
	if err != nil || len(listed) != 1 || listed[0].Note != "POST shop.example/v1/cards/*/*/charge" {
		t.Fatalf("listed %+v, %v", listed, err)
	}
	s.expect(retry, 502, fmt.Sprintf(`"id":%q`, listed[0].ID))
	if _, err := s.repo.Remove(t.Context(), listed[0].ID); err != nil {
		t.Fatal(err)
	}
	s.expect(post(), 201, " at ")
}
