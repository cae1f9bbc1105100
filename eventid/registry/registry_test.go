package registry_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/eventid/registry"
	"github.com/seenlog/seenlog/internal/identify"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/internal/testing/schematest"
)

var idAvro = avroRecord("E", `{"name":"id","type":"string"}`)

func TestARegistryThatIsAwayMeansWaiting(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusUnauthorized, http.StatusNotFound, http.StatusOK} {
		b, said := newBed(t), new(recordtest.Log)
		var err error
		b.client, err = registry.New(registry.Config{URL: strings.Replace(b.URL, "//", "//me:s3cret@", 1), Logger: zerolog.New(said)})
		expect.NoError(t, err)
		rule := b.fields("id")
		cached, fresh := valued(b.Avro("e-value", 1, idAvro)(`{"id":"a"}`)), valued(b.Avro("f-value", 2, avroRecord("F", `{"name":"id","type":"string"}`))(`{"id":"b"}`))
		b.expectIDs("before", cached, map[string]string{"id": "a"})

		b.Status.Store(int32(status))
		ctx, stop := context.WithCancelCause(t.Context())
		stopped := errors.New("stopped")
		var readers sync.WaitGroup
		readers.Go(func() { b.expectIDs("after waiting", fresh, map[string]string{"id": "b"}) })
		interrupted := make(chan error)
		go func() {
			_, err := identify.NewTopic(identify.Options{Rule: rule}).Partition(0, nil, zerolog.Nop()).Identify(ctx, 0, fresh)
			interrupted <- err
		}()
		expect.Eventually(t, "some tries", func() bool { return b.Requests.Load() > 4 })
		b.expectIDs("meanwhile", cached, map[string]string{"id": "a"})
		stop(stopped)
		err = <-interrupted
		if !errors.Is(err, eventid.ErrInterrupted) || !errors.Is(err, stopped) || errors.Is(err, identify.ErrNoID) {
			t.Fatalf("%d: a stop gave %v", status, err)
		}
		b.Status.Store(0)
		readers.Wait()

		text := said.String() + err.Error()
		if !strings.Contains(text, "waiting for the schema registry;") || strings.Contains(text, "s3cret") ||
			strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("me:s3cret"))) {
			t.Errorf("%d: it said %s", status, text)
		}
	}
}

func TestTheNextURLIsTriedAndNoRedirectIsFollowed(t *testing.T) {
	t.Parallel()
	b, failing, elsewhere := newBed(t), schematest.New(t), schematest.New(t)
	failing.Status.Store(http.StatusServiceUnavailable)
	redirecting := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	var err error
	b.client, err = registry.New(registry.Config{URL: failing.URL + "," + redirecting.URL + "," + b.URL, Username: "me", Logger: zerolog.Nop()})
	expect.NoError(t, err)
	b.expectIDs("from the third", valued(b.Avro("e-value", 1, idAvro)(`{"id":"a"}`)), map[string]string{"id": "a"})
	if elsewhere.Requests.Load() > 0 {
		t.Error("the login followed a redirect")
	}
}

func TestManyReadersCauseOneRequest(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	record := valued(b.Avro("e-value", 1, idAvro)(`{"id":"a"}`))
	var readers sync.WaitGroup
	for range 16 {
		readers.Go(func() { b.expectIDs("side by side", record, map[string]string{"id": "a"}) })
	}
	readers.Wait()
	// More junk than the cache holds must not push the schema out.
	for id := range 1100 {
		if _, err := b.fields("id").ID(valued(schematest.Frame(2+id, "junk"))); !errors.Is(err, eventid.ErrSchema) {
			t.Fatal(err)
		}
	}
	b.expectIDs("after junk", record, map[string]string{"id": "a"})
	const graceTries = 2 // one a minute
	if got := b.Requests.Load(); got > 1+1100+graceTries {
		t.Errorf("%d requests", got)
	}
}

func TestARecordWithoutAUsableSchemaIsRefused(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	good := valued(b.Avro("e-value", 1, idAvro)(`{"id":"a"}`))
	b.Add("broken", 2, sr.Schema{Schema: "message {", Type: sr.TypeProtobuf})
	b.Add("large", 3, sr.Schema{Schema: `{"type":"string","doc":"` + strings.Repeat("x", 4<<20) + `"}`})
	for id, want := range map[int]string{2: "does not parse", 3: "more than 4 MiB", 4: "does not have it"} {
		for _, optional := range []bool{false, true} {
			rule := b.fields("id")
			rule.Optional = optional
			partition := identify.NewTopic(identify.Options{Rule: rule, Quiet: true}).Partition(0, nil, zerolog.Nop()) // as for an inbox
			_, err := partition.Identify(t.Context(), 0, good)
			expect.NoError(t, err)
			verdict, err := partition.Identify(t.Context(), 1, valued(schematest.Frame(id, "\x02a")))
			expect.NoError(t, err)
			if verdict.ID != "" || (verdict.Refusal == nil) != optional || !optional && !strings.Contains(verdict.Refusal.Error(), want) {
				t.Errorf("schema %d, optional %v: got %+v", id, optional, verdict)
			}
		}
	}
}

func TestACopyUnderANewSchemaIsNoUpdateOfItsKey(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	first := b.Avro("e-value", 1, idAvro)
	second := b.Avro("e-value", 2, avroRecord("E", `{"name":"note","type":["null","string"]},{"name":"id","type":"string"}`))
	partition := identify.NewTopic(identify.Options{Rule: b.rule(eventid.FromKey())}).Partition(0, nil, zerolog.Nop())
	for offset, value := range [][]byte{first(`{"id":"order"}`), second(`{"note":null,"id":"order"}`), second(`{"note":{"string":"paid"},"id":"order"}`)} {
		verdict, err := partition.Identify(t.Context(), int64(offset), eventid.Record{Key: []byte("k"), Value: value})
		expect.NoError(t, err)
		stored := string(partition.Payload(value))
		if isUpdate := offset == 2; errors.Is(verdict.Refusal, identify.ErrKeyReused) != isUpdate || (stored != `E:{"id":"order"}`) != isUpdate {
			t.Errorf("offset %d: got %+v, compared as %s", offset, verdict, stored)
		}
	}
}

func TestAValueWithoutItsSchemaIsNeitherAConflictNorDropped(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	known := eventid.Record{Topic: "e", Key: []byte("k"), Value: b.Avro("e-value", 1, idAvro)(`{"id":"order"}`)}
	known.Headers = []eventid.RecordHeader{{Key: eventid.Header, Value: known.Key}}
	unknown := known
	unknown.Value = schematest.Frame(2, string(known.Value[5:]))
	optional := b.rule()
	optional.Optional = true
	for name, test := range map[string]struct {
		opts    identify.Options
		id      string
		refusal error
	}{
		"the key alone":      {identify.Options{Rule: b.rule(eventid.FromKey()), Quiet: true}, "", eventid.ErrSchema},
		"a conflict check":   {identify.Options{Rule: b.rule(), Compared: true, Digested: true}, "", eventid.ErrSchema},
		"it is optional":     {identify.Options{Rule: optional, Compared: true, Digested: true}, "", nil},
		"a payload function": {identify.Options{Rule: b.rule(eventid.FromKey()), Compared: true, OwnPayload: true}, "k", nil},
		"a scan":             {identify.Options{Rule: b.rule(), Compared: true, Decoded: true}, "k", nil},
	} {
		partition := identify.NewTopic(test.opts).Partition(0, nil, zerolog.Nop())
		_, err := partition.Identify(t.Context(), 0, known)
		expect.NoError(t, err)
		verdict, err := partition.Identify(t.Context(), 1, unknown)
		expect.NoError(t, err)
		if verdict.ID != test.id || !errors.Is(verdict.Refusal, test.refusal) || string(partition.Payload(unknown.Value)) != string(unknown.Value) {
			t.Errorf("%s: got %+v", name, verdict)
		}
	}
}

func TestABadURLIsRefusedWithoutBeingShown(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"", "me:s3cret@host", "http://me:s3cret%@host", "http://me:12/s3cret@host", "http://me:a,s3cret@host", "http://host?key=s3cret"} {
		if _, err := registry.New(registry.Config{URL: url}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
