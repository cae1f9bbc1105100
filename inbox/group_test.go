package inbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seenlog/seenlog/consumer"
	"github.com/seenlog/seenlog/internal/delivery"
)

// heldScope is a database whose scope serves one group, after some reads that fail.
type heldScope struct {
	trickle
	group          string
	outages, reads int
}

func (d *heldScope) QueryRow(_ context.Context, _ int, _ string, _ []any, dest ...any) error {
	if d.outages > 0 {
		d.outages--
		return errors.New("connection refused")
	}
	d.reads++
	key := base64.StdEncoding.EncodeToString([]byte("group1:" + d.group))
	*dest[0].(*time.Time) = time.Now()
	*dest[1].(*string) = fmt.Sprintf(`[{"key": %q, "micros": %d}]`, key, time.Now().Add(groupLead).UnixMicro())
	return nil
}

func TestAWrappedTargetWaitsForAdmissionAndNoticesThatItsGroupWasReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database := &heldScope{group: "old", outages: 3}
		in := &Inbox[int]{
			driver: database, config: Config{Timeout: time.Second},
			admitting: make(chan struct{}, 1), admitted: map[*delivery.Admission]time.Time{},
		}
		record := (*consumer.Record)(delivery.NewHandle(delivery.Record{Message: &consumer.Message{}, Admission: &delivery.Admission{Group: "old"}}))
		for range 100 {
			if err := in.awaitAdmission(t.Context(), record); err != nil || database.reads != 1 {
				t.Fatalf("got %v after %d reads", err, database.reads)
			}
		}
		database.group = "new"
		time.Sleep(delivery.AnnounceInterval + time.Second)
		if err := in.awaitAdmission(t.Context(), record); !errors.Is(err, consumer.ErrOtherGroup) || !errors.Is(err, consumer.ErrFatal) {
			t.Errorf("the replaced group got %v", err)
		}
	})
}
