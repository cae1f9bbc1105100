package main

import (
	"strings"
	"testing"

	"github.com/seenlog/seenlog/repository"
)

func TestWhy(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	long := strings.Repeat("x", 5000)
	topic.run(t, "add", "-q", "--packed", "--partitions=3", "a", "\x00\xff", long, "json:42").expect(t, exitOK, "")
	want := func(code int, part string, args ...string) {
		t.Helper()
		if r := topic.run(t, "why", args...); r.code != code || !strings.Contains(r.stdout+r.stderr, part) {
			t.Errorf("why %.40q: got %+v, want exit code %d and %q", args, r, code, part)
		}
	}
	want(exitOK, "seen: It was added at 20", "a")
	want(exitNo, "expired: ", "a", "--ttl=1ms")
	want(exitOK, `{"id_base64":"AP8=","verdict":"seen"`, "--base64", "AP8=", "--json")
	want(exitOK, "stored as "+repository.FitID(long), long)
	want(exitOK, "seen: ", repository.FitID(long))
	want(exitNo, "its ID is json:42", "42")
	want(exitUsage, "empty", "")

	topic.run(t, "add", "-q", "later").expect(t, exitOK, "")
	want(exitOK, "unless the replica has evicted it", "a", "--capacity=1")
	topic.run(t, "clear", "--yes").expect(t, exitOK, "cleared\tseen\n")
	r := topic.run(t, "why", "a")
	if r.code != exitNo || !strings.HasPrefix(r.stdout, "cleared: ") || strings.Count(r.stdout, "\tclear\n") != 1 {
		t.Errorf("got %+v, want the clear of one partition", r)
	}
}
