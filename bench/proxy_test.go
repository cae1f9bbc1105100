package main

import (
	"strings"
	"testing"
	"time"
)

// The clients talk to the service itself here, which is a proxy that guards nothing.
func TestPayersRejectAProxyThatDoesNotGuard(t *testing.T) {
	service := startCharges()
	defer service.Close()
	for _, guarded := range []bool{false, true} {
		turn, err := proxyLoad{clients: 2}.drive(t.Context(), time.Millisecond, payers{service, service.Listener.Addr().String(), guarded})
		if err == nil {
			_, err = turn(t.Context(), 0)
		}
		if rejected := err != nil && strings.Contains(err.Error(), "wrong answer"); rejected != guarded || !guarded && err != nil {
			t.Errorf("guarded: %v, error: %v", guarded, err)
		}
	}
}
