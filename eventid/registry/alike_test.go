package registry_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/schematest"
)

// expectEvents takes the copies of one event after another. As a key and as content, each event must have one ID of its own.
func (b *bed) expectEvents(events ...[][]byte) {
	b.tb.Helper()
	b.expectKeys(events...)
	b.expectContents(events...)
}

func (b *bed) expectKeys(events ...[][]byte) {
	b.tb.Helper()
	b.expectApart(eventid.FromKey(), func(key []byte) eventid.Record { return eventid.Record{Topic: "e", Key: key} }, events)
}

func (b *bed) expectContents(events ...[][]byte) {
	b.tb.Helper()
	b.expectApart(eventid.FromContent(), func(value []byte) eventid.Record { return eventid.Record{Topic: "e", Value: value} }, events)
}

func (b *bed) expectApart(part eventid.Part, recordOf func([]byte) eventid.Record, events [][][]byte) {
	b.tb.Helper()
	owners := map[string]int{}
	for i, copies := range events {
		for _, data := range copies {
			id, err := b.rule(part).ID(recordOf(data))
			if owner, taken := owners[id]; err != nil || taken && owner != i {
				b.tb.Fatalf("%v: event %d, %q, has the ID of event %d: %q, %v", part, i, data, owner, id, err)
			}
			owners[id] = i
		}
		if len(owners) != i+1 {
			b.tb.Fatalf("%v: the copies of event %d have different IDs", part, i)
		}
	}
}

func copies(data ...[]byte) [][]byte { return data }

func TestAUnionsBranchesStayApart(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const (
		enumA, enumB   = `{"type":"enum","name":"A","symbols":["NO"]}`, `{"type":"enum","name":"B","symbols":["NO"]}`
		fixedA, fixedB = `{"type":"fixed","name":"A","size":2}`, `{"type":"fixed","name":"B","size":2}`
		decimal        = `{"type":"fixed","name":"D","size":1,"logicalType":"decimal","precision":2}`
		texts          = `{"type":"map","values":"string"}`
	)
	record := avroRecord("R", `{"name":"a","type":"string"}`)
	// Each body starts with its branch's index.
	for i, test := range []struct{ union, first, second string }{
		{enumA + "," + enumB, "\x00\x00", "\x02\x00"},
		{fixedA + "," + fixedB, "\x00ab", "\x02ab"},
		{enumA + `,"string"`, "\x00\x00", "\x02\x04NO"},
		{decimal + `,"long"`, "\x00\x01", "\x02\x02"},
		{record + "," + texts, "\x00\x02x", "\x02\x02\x02a\x02x\x00"},
		{record + "," + texts, "\x00\x02x", "\x02\x04\x0a@type\x02R\x02a\x02x\x00"},
	} {
		union := "[" + test.union + "]"
		for j, schema := range []string{union, avroRecord("E", `{"name":"v","type":`+union+`}`)} {
			id := 1 + 2*i + j
			b.Add("e-key", id, sr.Schema{Schema: strings.Replace(schema, `"name":`, `"doc":"`+strings.Repeat("d", id)+`","name":`, 1)})
			b.expectEvents(copies(schematest.Frame(id, test.first)), copies(schematest.Frame(id, test.second)))
		}
	}

	// These IDs are stored.
	b.expectIDs("two enums", valued(schematest.Frame(2, "\x02\x00")), map[string]string{"v": `json:{"@type":"B","@value":"NO"}`})
	b.Add("e-value", 20, sr.Schema{Schema: avroRecord("E", `{"name":"v","type":["null","long",`+enumA+`]},
		{"name":"id","type":["string",{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}]}`)})
	b.expectIDs("one of its shape, and the nil UUID", valued(schematest.Frame(20, "\x04\x00\x02"+strings.Repeat("\x00", 16))),
		map[string]string{"v": "NO", "id": ""})
}

func TestTextIsNotTheNumberThatItSpells(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.Add("e-key", 1, sr.Schema{Schema: `["string","long"]`})
	b.expectEvents(copies(schematest.Frame(1, "\x00\x0412")), copies(schematest.Frame(1, "\x02\x18")), copies(schematest.Frame(1, "\x00\x0ejson:12")))
}

func TestAKeyThatIsZeroIsAKey(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const id = `{"name":"id","type":"long","default":0}`
	keys := [][][]byte{
		{b.Avro("e-key", 1, avroRecord("CustomerKey", id))(`{"id":0}`), b.Protobuf("e-key", 2, `syntax="proto3"; message CustomerKey { int64 id = 1; }`)(`{}`)},
		{b.Avro("e-key", 3, avroRecord("OrderKey", id))(`{"id":0}`)},
		{b.Avro("e-key", 4, `"string"`)(`" "`)},
	}
	b.expectKeys(keys...)
	withValue := func(key []byte) eventid.Record { return eventid.Record{Topic: "e", Key: key, Value: []byte("v")} }
	b.expectApart(eventid.FromContent(), withValue, append(keys, copies(nil)))

	// A snapshot's row without a key has no ID.
	_, err := b.rule(eventid.Debezium().Parts...).ID(eventid.Record{Topic: "e", Key: keys[0][0], Value: []byte(`{"op":"r","source":{"lsn":7},"after":{"id":0}}`)})
	expect.NoError(t, err)
}

func TestJSONCountsByItsTypeAndItsValues(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	for id, schema := range map[int]string{1: `{"title":"T"}`, 2: `{"title":"T","type":"object"}`, 3: `{}`, 4: `{"type":"object"}`} {
		b.Add("e-key", id, sr.Schema{Schema: schema, Type: sr.TypeJSON})
	}
	frame := schematest.Frame
	deep := func(inner string) []byte { return frame(1, strings.Repeat("[", 200)+inner+strings.Repeat("]", 200)) }
	b.expectEvents(
		copies(frame(1, `{"a":[{"x":1,"y":"é"},null],"b":true}`), frame(2, ` { "b": true, "\u0061": [ {"y":"\u00e9", "x":1}, null ] }`)),
		copies(frame(1, `{"a":[null,{"x":1,"y":"é"}],"b":true}`)),
		copies(frame(3, `{"id":1,"n":2}`), frame(3, `{"n":2,"id":1}`)),
		copies(frame(4, `{"id":1,"n":2}`)),
		copies(frame(1, `{"id":9007199254740992}`)), copies(frame(1, `{"id":9007199254740993}`)),
		copies(frame(1, `{"id":"\ud800"}`)), copies(frame(1, `{"id":"\ud801"}`)),
		copies(frame(1, `{"\ud800":1}`)), copies(frame(1, `{"\ud801":1}`)),
		copies(frame(1, "{\"id\":\"\xfe\\n\"}")), copies(frame(1, "{\"id\":\"\xff\\n\"}")),
		copies(frame(1, `"1234"`)), copies(frame(1, `1234`), frame(2, " 1234\n")),
		copies(deep("1")), copies(deep("2")),
	)

	bare, email, phone := frame(1, `{"id":1}`), frame(2, `{"id":1,"email":null}`), frame(2, `{"id":1,"phone":null}`)
	b.expectKeys(copies(bare, email, phone))
	b.expectContents(copies(bare), copies(email), copies(phone)) // each patch clears another field
}

func TestAFieldThatBecomesNullableKeepsItsZero(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	required := b.Avro("e-key", 1, avroRecord("E", `{"name":"n","type":"long"}`))
	nullable := b.Avro("e-key", 2, avroRecord("E", `{"name":"n","type":["null","long"],"default":null}`))
	b.expectEvents(copies(required(`{"n":0}`), nullable(`{"n":{"long":0}}`)), copies(nullable(`{"n":null}`)))
}
