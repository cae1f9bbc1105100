package main

import (
	"fmt"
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
		topic.run(t, "why", args...).expectPart(t, code, part)
	}
	want(exitOK, "seen: It was added at 20", "a")
	want(exitNo, `"verdict":"expired","limit":"ttl"`, "a", "--ttl=1ms", "--json")
	want(exitOK, `{"id_base64":"AP8=","verdict":"seen"`, "--base64", "AP8=", "--json")
	want(exitOK, "stored as "+repository.FitID(long), long)
	want(exitOK, "seen: ", repository.FitID(long))
	want(exitNo, "its ID is json:42", "42")
	want(exitNo, "retention has deleted nothing", "never")
	want(exitUsage, "empty", "")
	want(exitUsage, "add --parts", "a", "b")

	topic.run(t, "clear", "--yes").expect(t, exitOK, "cleared\tseen\n")
	r := topic.run(t, "why", "a")
	if r.code != exitNo || !strings.HasPrefix(r.stdout, "cleared: ") || strings.Count(r.stdout, "\tclear\n") != 1 {
		t.Errorf("got %+v, want the clear of one partition", r)
	}
}

// Two adds follow that of a, but one is removed again: counting adds would not tell who is evicted.
func TestWhyAgreesWithContainsAtTheEdgeOfTheCapacity(t *testing.T) {
	t.Parallel()
	topic := newStateTopic(t)
	topic.run(t, "add", "-q", "a", "b").expect(t, exitOK, "")
	topic.run(t, "remove", "-q", "b").expect(t, exitOK, "")
	topic.run(t, "add", "-q", "c").expect(t, exitOK, "")
	for capacity, want := range map[int]result{1: {code: exitNo, stdout: `"verdict":"evicted","limit":"capacity"`}, 2: {stdout: `"verdict":"seen"`}} {
		flag := fmt.Sprint("--capacity=", capacity)
		topic.run(t, "contains", "-q", flag, "a").expect(t, want.code, "")
		topic.run(t, "why", "--json", flag, "a").expectPart(t, want.code, want.stdout)
	}
}
