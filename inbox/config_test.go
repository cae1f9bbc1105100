package inbox

import (
	"database/sql"
	"os"
	"strings"
	"testing"
	"time"
)

// What needs a server is tested in the module integration.

func TestTheDDLIsThatOfVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/version1.sql")
	if err != nil {
		t.Fatal(err)
	}
	if got := (Config{}).DDL(); got != string(golden) {
		t.Errorf("the table has changed, which needs a new version:\n%s", got)
	}
}

func TestDefaults(t *testing.T) {
	c, err := Config{Scope: "booking"}.settle()
	if err != nil || c.Table != "seenlog_inbox" || c.Retention != 7*24*time.Hour || c.Timeout != 30*time.Second {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestEveryFaultIsNamed(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   []string
	}{
		{Config{Scope: strings.Repeat("s", 255), Table: strings.Repeat("t", 63), Retention: time.Minute, Timeout: 24 * time.Hour}, nil},
		{Config{}, []string{"no Scope"}},
		{Config{Scope: strings.Repeat("s", 256), Table: strings.Repeat("é", 32)}, []string{"Scope", "Table"}},
		{Config{Scope: "\xff", Schema: "a\x00b"}, []string{"Scope", "Schema"}},
		{Config{Scope: "s", Retention: 7, Timeout: 30, Isolation: sql.LevelLinearizable}, []string{"Retention", "Timeout", "Isolation"}},
		{Config{Scope: "s", Retention: -time.Hour, Timeout: 25 * time.Hour}, []string{"Retention", "Timeout"}},
	} {
		var got []string
		if _, err := c.config.settle(); err != nil {
			got = strings.Split(err.Error(), "\n")
		}
		if len(got) != len(c.want) {
			t.Fatalf("got the faults %q, want %q", got, c.want)
		}
		for i, want := range c.want {
			if !strings.HasPrefix(got[i], want) {
				t.Errorf("got the fault %q, want one of %s", got[i], want)
			}
		}
	}
}

func TestANilPoolIsRefused(t *testing.T) {
	if _, err := Open(t.Context(), nil, Config{Scope: "booking"}); err == nil {
		t.Error("it was opened")
	}
}
