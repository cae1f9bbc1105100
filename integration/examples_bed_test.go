//go:build integration

package integration

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// buildExample builds a program of the module examples/clients.
func buildExample(t *testing.T, folder string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "example")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../examples/clients", "-ldflags=-s -w", "-o", binary, "./"+folder)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", folder, err, output)
	}
	return binary
}

// An exampleBed is a topic of payments, a ledger, and the group of one example's replicas.
type exampleBed struct {
	t              *testing.T
	records        *recordtest.Client
	client         *kgo.Client
	ledger         *exampleLedger
	folder, binary string
	topic, group   string
	started        int
	sent           []string
	// unmarkedAtKill gives the killed replica's name, for each ID that was not stored when it died.
	unmarkedAtKill map[string]string
}

func newExampleBed(t *testing.T, folder string) *exampleBed {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers(t)...))
	expect.NoError(t, err)
	t.Cleanup(client.Close)
	return &exampleBed{
		t: t, records: recordtest.New(t, brokers(t)), client: client, ledger: newExampleLedger(t),
		folder: folder, binary: buildExample(t, folder), topic: newTopic(t, examplePartitions, nil), group: topicName(t),
		unmarkedAtKill: map[string]string{},
	}
}

// sendWave writes payments three times each, to two partitions. Amid them in partition 0 is the trap's,
// which has no copy that could hide its loss.
func (b *exampleBed) sendWave(name string) *ledgerTrap {
	trap, ids := b.ledger.trap(name), recordtest.IDs(name+"-", 6*examplePartitions)
	b.sent = slices.Concat(b.sent, ids, []string{name})
	var events []*kafka.Message
	for i, id := range ids {
		if i == len(ids)/2 {
			events = append(events, recordtest.Event(0, name))
		}
		events = append(events, recordtest.Events(i%examplePartitions, id, id)...)
		events = append(events, recordtest.Event((i+1)%examplePartitions, id))
	}
	b.records.Write(b.topic, events...)
	stored := b.records.Read(b.topic, 0)
	i := slices.IndexFunc(stored, func(m *kafka.Message) bool { return string(m.Value) == name })
	trap.offset = int64(stored[i].TopicPartition.Offset)
	return trap
}

func (b *exampleBed) endOffsets() (ends [examplePartitions]int64) {
	listed, err := kadm.NewClient(b.client).ListEndOffsets(b.t.Context(), b.topic)
	expect.NoError(b.t, err, listed.Error())
	listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
	return ends
}

func (b *exampleBed) commits() (commits [examplePartitions]int64) {
	fetched, err := kadm.NewClient(b.client).FetchOffsets(b.t.Context(), b.group)
	expect.NoError(b.t, err, fetched.Error())
	fetched.Each(func(commit kadm.OffsetResponse) { commits[commit.Partition] = commit.At })
	return commits
}

func (b *exampleBed) awaitCommits() {
	b.t.Helper()
	ends := b.endOffsets()
	expect.Eventually(b.t, "commits at the topic's end", func() bool { return b.commits() == ends })
}

func (b *exampleBed) awaitBookings() {
	b.t.Helper()
	expect.Eventually(b.t, "a booking of each payment", func() bool { return len(b.ledger.bookings()) >= len(b.sent) })
}

func (b *exampleBed) expectNoCommitPast(trap *ledgerTrap) {
	b.t.Helper()
	if commit := b.commits()[0]; commit > trap.offset {
		b.t.Fatalf("offset %d is committed, and the payment at %d is unfinished", commit, trap.offset)
	}
}

func (b *exampleBed) describeGroup() kadm.DescribedGroup {
	groups, err := kadm.NewClient(b.client).DescribeGroups(b.t.Context(), b.group)
	expect.NoError(b.t, err, groups.Error())
	return groups[b.group]
}

// endSessions removes the group's members, as the broker would after up to 45 s.
func (b *exampleBed) endSessions() {
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = b.group
	for _, member := range b.describeGroup().Members {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	_, err := request.RequestWith(b.t.Context(), b.client)
	expect.NoError(b.t, err)
	expect.Eventually(b.t, "an empty group", func() bool { return len(b.describeGroup().Members) == 0 })
}

type exampleReplica struct {
	*exec.Cmd
	name string
	log  recordtest.Log
	kill context.CancelFunc
}

func (b *exampleBed) start() *exampleReplica {
	b.started++
	ctx, kill := context.WithCancel(b.t.Context())
	r := &exampleReplica{name: fmt.Sprint("replica-", b.started), kill: kill}
	r.Cmd = exec.CommandContext(ctx, b.binary,
		"-brokers", strings.Join(brokers(b.t), ","), "-topic", b.topic, "-group", b.group, "-ledger", b.ledger.url+"/"+r.name)
	r.Stderr = &r.log
	expect.NoError(b.t, r.Start())
	b.t.Cleanup(func() {
		_ = r.Wait() // the test's context has killed it, unless it ended before
		b.t.Logf("%s said:\n%s", r.name, r.log.String())
	})
	return r
}

// awaitExit kills a replica that does not end by itself.
func (r *exampleReplica) awaitExit() error {
	defer time.AfterFunc(expect.Patience, r.kill).Stop()
	return r.Wait()
}

// An exampleLedger notes which replicas have booked each payment. It books one whose caller has gone, as a real one would.
type exampleLedger struct {
	t   *testing.T
	url string

	mu       sync.Mutex
	bookedBy map[string][]string
	traps    map[string]*ledgerTrap
}

// A ledgerTrap holds the first call for a payment until the test gives it a status.
type ledgerTrap struct {
	offset int64 // of the payment, in partition 0
	called chan struct{}
	answer chan int
}

func newExampleLedger(t *testing.T) *exampleLedger {
	l := &exampleLedger{t: t, bookedBy: map[string][]string{}, traps: map[string]*ledgerTrap{}}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	l.url = server.URL
	return l
}

func (l *exampleLedger) trap(id string) *ledgerTrap {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traps[id] = &ledgerTrap{called: make(chan struct{}, 1), answer: make(chan int, 1)}
	return l.traps[id]
}

func (trap *ledgerTrap) awaitCaller(t *testing.T) {
	t.Helper()
	expect.Eventually(t, "a call for the trapped payment", func() bool { return len(trap.called) > 0 })
}

func (l *exampleLedger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // its caller was killed
	}
	id, status := string(body), http.StatusOK
	l.mu.Lock()
	trap := l.traps[id]
	delete(l.traps, id)
	l.mu.Unlock()
	if trap != nil {
		trap.called <- struct{}{}
		select {
		case status = <-trap.answer:
		case <-l.t.Context().Done():
		}
	}
	if status == http.StatusOK {
		l.mu.Lock()
		l.bookedBy[id] = append(l.bookedBy[id], r.URL.Path[1:])
		l.mu.Unlock()
	}
	w.WriteHeader(status)
}

func (l *exampleLedger) bookings() map[string][]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.bookedBy)
}
