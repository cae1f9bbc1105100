package registry_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/schematest"
)

func TestAFramedKeyCountsWithoutItsSchemasID(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.Add("orders-key", 4, sr.Schema{Schema: `{"title":"K"}`, Type: sr.TypeJSON})
	keys := [][]byte{
		b.Avro("orders-key", 1, avroRecord("K", `{"name":"id","type":"int"}`))(`{"id":70000}`),
		b.Avro("orders-key", 2, avroRecord("K", `{"name":"shop","type":["null","string"]},{"name":"id","type":"long"}`))(`{"shop":null,"id":70000}`),
		b.Protobuf("orders-key", 3, `syntax="proto3"; message K { string shop = 1; int64 id = 2; }`)(`{"id":70000}`),
		schematest.Frame(4, `{"id": 70000}`),
	}
	const want = `json:K{"id":70000}`
	rule := b.rule(eventid.FromKey())
	for _, key := range keys {
		if id, err := rule.ID(eventid.Record{Topic: "orders", Key: key}); id != want {
			t.Errorf("%x: got %q, %v", key, id, err)
		}
		// Windows hold the IDs that a rule without a registry has always given.
		for _, whole := range []eventid.Rule{{Parts: rule.Parts}, {Parts: rule.Parts, Registry: b.client, KeyFormat: eventid.PlainKeys}} {
			if id, err := whole.ID(eventid.Record{Topic: "orders", Key: key}); id != string(key) {
				t.Errorf("%x, byte for byte: got %q, %v", key, id, err)
			}
		}
	}
	bare := eventid.Record{Key: keys[0][5:], Headers: []eventid.RecordHeader{{Key: "__key_schema_id", Value: keys[0][:5]}}}
	if id, err := rule.ID(bare); id != want {
		t.Errorf("by a header: got %q, %v", id, err)
	}

	mirrored := eventid.Record{Topic: "east.orders", Key: keys[0]}
	if id, err := rule.ID(mirrored); !errors.Is(err, eventid.ErrSchema) || !strings.Contains(err.Error(), "--key-format") {
		t.Errorf("in another topic: got %q, %v", id, err)
	}
	rule.KeyFormat = eventid.FramedKeys
	if id, err := rule.ID(mirrored); id != want {
		t.Errorf("said to be framed: got %q, %v", id, err)
	}
}

// Each of these numbers reads as a schema's ID and the same Avro string.
func TestNumbersThatLookFramedNeverShareAnID(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.Avro("counts-value", 1, `"string"`)
	b.Avro("counts-value", 2, `{"type":"string","doc":"2"}`)
	b.Avro("others-value", 3, `"long"`)
	b.Avro("others-key", 4, `{"type":"string","doc":"4"}`)
	b.Avro("others-key", 5, `{"type":"string","doc":"5"}`)
	contents := map[string]bool{}
	for schema := range uint64(7) {
		number := binary.BigEndian.AppendUint64(nil, schema<<24|0x04_61_62)
		id, err := b.rule(eventid.FromKey()).ID(eventid.Record{Topic: "counts", Key: number})
		if inDoubt := schema == 4 || schema == 5; errors.Is(err, eventid.ErrSchema) != inDoubt || !inDoubt && id != string(number) {
			t.Errorf("%x: got %q, %v", number, id, err)
		}
		id, err = b.rule(eventid.FromContent()).ID(valued(number))
		expect.NoError(t, err)
		contents[id] = true
	}
	if len(contents) != 7 {
		t.Errorf("7 numbers have %d IDs as content", len(contents))
	}
}

func TestTypesWithTheSameFieldsStayApart(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const id = `{"name":"id","type":"int"}`
	union := "[" + avroRecord("On", id) + "," + avroRecord("Off", id) + "]"
	value := b.Avro("e-value", 1, avroRecord("E", `{"name":"event","type":`+union+`}`))
	b.expectIDs("a union", valued(value(`{"event":{"Off":{"id":1}}}`)), map[string]string{"event": `json:{"@type":"Off","id":1}`, "event.id": "json:1"})

	either := b.Avro("e-key", 2, union)
	keys := [][]byte{
		either(`{"On":{"id":1}}`), either(`{"Off":{"id":1}}`),
		b.Avro("e-key", 3, avroRecord("a.Key", id))(`{"id":1}`), b.Avro("e-key", 4, avroRecord("b.Key", id))(`{"id":1}`),
	}
	ids := map[string]bool{}
	note := func(id string, err error) {
		expect.NoError(t, err)
		ids[id] = true
	}
	unaided := eventid.Rule{Parts: []eventid.Part{eventid.FromContent()}}
	for i, key := range keys {
		note(b.rule(eventid.FromKey()).ID(eventid.Record{Topic: "e", Key: key}))
		note(unaided.ID(valued(schematest.Frame(1+i, `{"id":1}`))))
		note(unaided.ID(eventid.Record{Value: []byte("\x02"), Headers: []eventid.RecordHeader{{Key: "__value_schema_id", Value: schematest.Frame(5+i, "")}}}))
	}
	if len(ids) != 3*len(keys) {
		t.Errorf("%d events have the IDs %v", 3*len(keys), ids)
	}
}

func TestAnUnknownSchemaIsAFaultOnlyWhereTheTopicHasASubject(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.Avro("framed-key", 1, `"string"`)
	b.Avro("framed-value", 2, `"long"`)
	for _, part := range []eventid.Part{eventid.FromKey(), eventid.FromContent()} {
		for _, c := range []struct {
			topic  string
			schema int
			fault  error
		}{{"framed", 9, eventid.ErrSchema}, {"hashes", 9, nil}, {"framed", 1 << 30, nil}} {
			data := schematest.Frame(c.schema, "0123456789a")
			rule := b.rule(part)
			if part.String() == "content" {
				rule.KeyFormat = eventid.PlainKeys
			}
			if id, err := rule.ID(eventid.Record{Topic: c.topic, Key: data, Value: data}); !errors.Is(err, c.fault) {
				t.Errorf("%v, %+v: got %q, %v", part, c, id, err)
			}
		}
	}
}

func TestContentOutlastsAVersionAndTellsEventsApart(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const id, tags = `{"name":"id","type":"string"}`, `{"name":"tags","type":{"type":"map","values":"int"}}`
	first := b.Avro("e-value", 1, avroRecord("Placed", id+","+tags))
	second := b.Avro("e-value", 2, avroRecord("Placed", tags+`,{"name":"note","type":["null","string"]},`+id))
	cancelled := b.Avro("e-value", 3, avroRecord("Cancelled", id+","+tags))
	either := b.Avro("e-value", 4, avroRecord("E", `{"name":"event","type":[`+avroRecord("On", id)+","+avroRecord("Off", id)+`]}`))
	old := b.Protobuf("p-value", 5, `syntax="proto3"; message E { bytes id = 1; }`)
	newer := b.Protobuf("p-value", 6, `syntax="proto3"; message E { bytes id = 1; int32 count = 2; }`)
	asOld := func(value []byte) []byte { return schematest.Frame(5, string(value[5:])) }
	for id, schema := range map[int]string{7: `{"title":"Placed"}`, 8: `{"title":"Placed","type":"object"}`, 9: `{"title":"Cancelled"}`, 10: `{}`, 11: `{"type":"object"}`} {
		b.Add("j-value", id, sr.Schema{Schema: schema, Type: sr.TypeJSON})
	}
	short := b.Avro("e-value", 12, avroRecord("Short", id)) // as long as a number
	padded := b.Avro("e-value", 13, avroRecord("Short", id+`,{"name":"note","type":"string","default":""},{"name":"count","type":"int","default":0}`))
	b.Protobuf("p-value", 14, `syntax="proto3"; import "google/protobuf/struct.proto"; message E { google.protobuf.Struct data = 1; }`)
	x, y := []byte("\x0a\x07\x0a\x01x\x12\x02\x20\x01"), []byte("\x0a\x07\x0a\x01y\x12\x02\x20\x00") // its two entries
	const event = `{"id":"a","tags":{"x":1,"y":2,"z":3}}`

	b.expectContents([][][]byte{
		{first(event), first(event), second(`{"id":"a","note":null,"tags":{"z":3,"y":2,"x":1}}`), schematest.Frame(7, event), schematest.Frame(8, event)},
		{second(`{"id":"a","note":{"string":""},"tags":{"x":1,"y":2,"z":3}}`)},
		{cancelled(event), schematest.Frame(9, event)},
		{either(`{"event":{"On":{"id":"a"}}}`)},
		{either(`{"event":{"Off":{"id":"a"}}}`)},
		{old(`{"id":"/v7+"}`), newer(`{"id":"/v7+"}`)},
		{old(`{"id":"////"}`)},
		{asOld(newer(`{"id":"////","count":1}`))},
		{asOld(newer(`{"id":"////","count":2}`))},
		{[]byte(event)},
		{schematest.Frame(10, event)},
		{schematest.Frame(11, event)},
		{short(`{"id":"ab"}`), padded(`{"id":"ab","note":"","count":0}`)},
		{padded(`{"id":"ab","note":"","count":1}`)},
		{slices.Concat(schematest.Frame(14, "\x00\x0a\x12"), x, y), slices.Concat(schematest.Frame(14, "\x00\x0a\x12"), y, x)},
	}...)
}
