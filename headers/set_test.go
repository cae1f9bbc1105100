//go:build cgo

package headers_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"pgregory.net/rapid"

	"github.com/seenlog/seenlog/headers"
)

var (
	anyKey   = rapid.SampledFrom([]string{"", "a", "A", "b", "vtp", "VTP", "vtp2"})
	anyValue = rapid.SampledFrom([][]byte{nil, {}, {0}, []byte("x"), []byte("y")})
	anyList  = rapid.SliceOf(rapid.Custom(func(t *rapid.T) kafka.Header {
		return kafka.Header{Key: anyKey.Draw(t, "key"), Value: anyValue.Draw(t, "value")}
	}))
)

// same tells a nil value from an empty one, which bytes.Equal does not.
func same(a, b []kafka.Header) bool {
	return slices.EqualFunc(a, b, func(a, b kafka.Header) bool { return reflect.DeepEqual(a, b) })
}

// The model is a map for the values and a list for the order.
func TestSetAgreesWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values, order := map[string][]byte{}, []string{}
		add := func(key string, value []byte) {
			if _, there := values[key]; !there {
				order = append(order, key)
			}
			values[key] = value
		}
		set := new(headers.Set)
		if rapid.Bool().Draw(t, "from a record") {
			list := anyList.Draw(t, "list")
			set = headers.FromKafka(list)
			for _, h := range list {
				add(h.Key, h.Value)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key, value := anyKey.Draw(t, "key"), anyValue.Draw(t, "value")
				set.Add(key, value)
				add(key, value)
			},
			"remove": func(t *rapid.T) {
				key := anyKey.Draw(t, "key")
				if _, there := values[key]; set.Remove(key) != there {
					t.Fatalf("Remove(%q) = %v", key, !there)
				}
				delete(values, key)
				order = slices.DeleteFunc(order, func(k string) bool { return k == key })
			},
			"get": func(t *rapid.T) {
				key := anyKey.Draw(t, "key")
				want, there := values[key]
				if got, ok := set.Get(key); ok != there || !reflect.DeepEqual(got, want) {
					t.Fatalf("Get(%q) = %#v, %v, want %#v, %v", key, got, ok, want, there)
				}
			},
			"": func(t *rapid.T) {
				var want, iterated []kafka.Header
				for _, key := range order {
					want = append(want, kafka.Header{Key: key, Value: values[key]})
				}
				for key, value := range set.All() {
					iterated = append(iterated, kafka.Header{Key: key, Value: value})
				}
				if set.Len() != len(want) || !same(iterated, want) || !same(set.List(), want) || !same(set.ToKafka(), want) {
					t.Fatalf("Len %d, All %v, List %v, ToKafka %v, want %v", set.Len(), iterated, set.List(), set.ToKafka(), want)
				}
			},
		})
	})
}

func TestSlicesGoingInAndOutAreDetached(t *testing.T) {
	source := []kafka.Header{{Key: "a", Value: []byte("1")}, {Key: "b", Value: []byte("2")}}
	set := headers.FromKafka(source)
	set.Add("a", []byte("3"))
	set.List()[0].Value[0] = '!'
	set.ToKafka()[0].Key = "renamed"
	before := set.List()
	set.Remove("b")

	got := fmt.Sprint(source, before, set.List())
	if want := `[a="1" b="2"] [a="3" b="2"] [a="3"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIterationCanStopEarly(t *testing.T) {
	var seen []string
	for key := range headers.FromKafka([]kafka.Header{{Key: "a"}, {Key: "b"}}).All() {
		seen = append(seen, key)
		break
	}
	if !slices.Equal(seen, []string{"a"}) {
		t.Errorf("saw %q", seen)
	}
}

func TestHeapSizeFollowsWhatIsHeld(t *testing.T) {
	var set headers.Set
	empty := set.HeapSize()
	key, value := strings.Repeat("k", 100), make([]byte, 1, 16<<10)
	set.Add(key, value)
	full := set.HeapSize()
	set.Remove(key)
	if freed, want := full-set.HeapSize(), len(key)+cap(value); freed != want {
		t.Errorf("Remove freed %d bytes, want %d", freed, want)
	}
	if empty <= 0 || set.HeapSize() <= empty {
		t.Errorf("sizes %d and %d leave out the set or its slice", empty, set.HeapSize())
	}
}
