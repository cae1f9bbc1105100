package kafkatest_test

import (
	"fmt"
	"log"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/kafkatest"
)

func Example() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	host, _, _ := net.SplitHostPort(broker.Brokers()[0])
	fmt.Println(host, broker.CreateTopic("orders", 3))
	// Output: 127.0.0.1 <nil>
}

func TestBadPortsAreErrors(t *testing.T) {
	taken := netip.MustParseAddrPort(kafkatest.New(t).Brokers()[0]).Port()
	for _, port := range []int{-1, 65536, int(taken)} {
		if _, err := kafkatest.Start(kafkatest.WithPort(port)); err == nil || !strings.Contains(err.Error(), fmt.Sprint(port)) {
			t.Errorf("port %d: got %v, want an error that names it", port, err)
		}
	}
}

func TestCallsAfterCloseReturn(t *testing.T) {
	broker := kafkatest.New(t)
	broker.Close()
	if len(broker.Brokers()) != 1 || broker.CreateTopic("late", 1) == nil {
		t.Error("want the old address, and an error from CreateTopic")
	}
}
