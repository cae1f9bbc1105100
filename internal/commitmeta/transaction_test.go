package commitmeta

import (
	"os"
	"strings"
	"testing"
)

func TestGoldenTransaction(t *testing.T) {
	file, err := os.ReadFile("testdata/commit-transaction.txt")
	if err != nil {
		t.Fatal(err)
	}
	golden := strings.TrimSpace(string(file))
	metadata, want := Metadata{Origin: Origin{ClusterID: "c", TopicID: "t"}}, Transaction{3000, 17}
	if got, ok := ParseTransaction(&golden); !ok || got != want || Parse(&golden) != metadata {
		t.Errorf("it reads as %+v and %+v", got, Parse(&golden))
	}
	if got := metadata.String() + want.Field(); got != golden {
		t.Errorf("it is written as %q", got)
	}
}

func TestAMissingOrDamagedTransactionIsNone(t *testing.T) {
	for _, text := range []*string{nil, new("other transaction=1/2"), new("seenlog topic=t"), new("seenlog topic=t transaction=1"), new("seenlog topic=t transaction=1/40000")} {
		if got, ok := ParseTransaction(text); ok {
			t.Errorf("%q reads as %+v", *text, got)
		}
	}
}
