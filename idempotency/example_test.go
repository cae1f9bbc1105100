package idempotency_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/seenlog/seenlog/idempotency"
	"github.com/seenlog/seenlog/repository"
)

func Example() {
	seen, err := repository.NewMemory(repository.Config{Capacity: 100_000, TTL: 24 * time.Hour}) // in production, repository.Open
	if err != nil {
		log.Fatal(err)
	}
	defer seen.Close()
	guard, err := idempotency.New(seen, idempotency.Config{Scope: idempotency.ScopeHeader("Authorization")})
	if err != nil {
		panic(err)
	}

	charges := 0
	api := guard.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		charges++
		fmt.Fprint(w, "charge ", charges)
	}))

	for _, body := range []string{"amount=5", "amount=5", "amount=6"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/charges", strings.NewReader(body))
		r.Header.Set("Authorization", "Bearer abc")
		r.Header.Set("Idempotency-Key", "order-1")
		api.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header()["Idempotent-Replayed"], charges)
	}
	// Output:
	// 200 [] 1
	// 200 [true] 1
	// 422 [] 1
}
