//go:build integration

package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// onceJob is the topics and the group of an exactly-once relay on the shared broker.
type onceJob struct {
	*recordtest.Client
	t                          *testing.T
	from, to, changelog, group string
	partitions                 int
}

func newOnceJob(t *testing.T, partitions int) *onceJob {
	t.Helper()
	return &onceJob{
		Client: recordtest.New(t, brokers(t)), t: t, partitions: partitions,
		from: newTopic(t, partitions, nil), to: topicName(t), changelog: topicName(t), group: topicName(t),
	}
}

func (j *onceJob) commandLine(dir string) string {
	return fmt.Sprintf("relay --exactly-once --partitions=2 --state-dir=%s --from=%s --to=%s --group=%s", dir, j.from, j.to, j.group)
}

type onceRelay struct {
	t       *testing.T
	process *exec.Cmd
	log     recordtest.Log
	url     string
}

// start returns a relay that is ready.
func (j *onceJob) start(dir string, flags ...string) *onceRelay {
	j.t.Helper()
	args := slices.Concat(strings.Fields(j.commandLine(dir)), []string{"--listen=127.0.0.1:0", "-X", "topic.metadata.refresh.interval.ms=500"}, flags)
	r := &onceRelay{t: j.t, process: cliCommand(j.t.Context(), j.t, j.changelog, args...)}
	r.process.Stderr = &r.log
	if err := r.process.Start(); err != nil {
		j.t.Fatal(err)
	}
	j.t.Cleanup(func() {
		_ = r.process.Wait() // the test's context has killed it
		j.t.Logf("the relay said:\n%s", r.log.String())
	})
	expect.Eventually(j.t, "a relay that is ready", func() bool {
		r.url = regexp.MustCompile(`http://[\d.:]+`).FindString(r.log.String())
		return r.url != "" && r.get("/readyz") == "relay running\n"
	})
	return r
}

func (r *onceRelay) get(route string) string {
	r.t.Helper()
	response, err := http.Get(r.url + route)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(body)
}

func (r *onceRelay) metric(name string) float64 {
	r.t.Helper()
	found := regexp.MustCompile(`(?m)^seenlog_relay_` + name + ` (\S+)$`).FindStringSubmatch(r.get("/metrics"))
	if found == nil {
		r.t.Fatalf("there is no metric %s", name)
	}
	value, _ := strconv.ParseFloat(found[1], 64)
	return value
}

func (r *onceRelay) await(name string, want float64) {
	r.t.Helper()
	expect.Eventually(r.t, fmt.Sprint(name, " ", want), func() bool { return r.metric(name) == want })
}

func (r *onceRelay) stop(signal syscall.Signal) {
	r.t.Helper()
	if err := r.process.Process.Signal(signal); err != nil {
		r.t.Fatal(err)
	}
	if err := r.process.Wait(); err != nil && signal == syscall.SIGTERM {
		r.t.Errorf("the relay ended with %v", err)
	}
}

// awaitCopies checks the values in each partition of the target, as a committed-only reader sees them.
func (j *onceJob) awaitCopies(want ...string) {
	j.t.Helper()
	got := make([]string, j.partitions)
	expect.Eventually(j.t, "the copies", func() bool {
		for partition := range got {
			var values []string
			for _, m := range j.Read(j.to, partition) {
				values = append(values, string(m.Value))
			}
			got[partition] = strings.Join(values, " ")
		}
		return len(strings.Join(got, "")) >= len(strings.Join(want, ""))
	})
	if !slices.Equal(got, want) {
		j.t.Fatalf("the target holds %q, want %q", got, want)
	}
}

// The session lasts five minutes, so a restart or a handover that waited for it would fail the test.
func TestExactlyOnceKeepsItsWindowThroughAKillAndALostFolder(t *testing.T) {
	t.Parallel()
	j, dir, patient := newOnceJob(t, 2), t.TempDir(), "-Xsession.timeout.ms=300000"
	j.Write(j.from, slices.Concat(recordtest.Events(0, "a", "b", "a"), recordtest.Events(1, "c", "c"))...)
	relay := j.start(dir, patient)
	j.awaitCopies("a b", "c")
	relay.await("ids", 3)
	expect.Eventually(t, "the oldest ID to have an age", func() bool { return relay.metric("oldest_id_age_seconds") > 0 })
	if relay.metric("duplicates_total") != 2 || relay.metric("disk_bytes") == 0 || relay.metric("restore_lag") != 0 {
		t.Errorf("the metrics are:\n%s", relay.get("/metrics"))
	}

	relay.stop(syscall.SIGKILL)
	j.Write(j.from, slices.Concat(recordtest.Events(0, "b", "d"), recordtest.Events(1, "c", "e"))...)
	relay = j.start(dir, patient)
	j.awaitCopies("a b d", "c e")

	relay.stop(syscall.SIGTERM)
	j.Write(j.from, slices.Concat(recordtest.Events(0, "a", "d", "f"), recordtest.Events(1, "e", "g"))...)
	j.start(t.TempDir(), patient).await("ids", 7)
	j.awaitCopies("a b d f", "c e g")
}

func TestExactlyOnceForgetsAfterTheTTL(t *testing.T) {
	t.Parallel()
	j := newOnceJob(t, 1)
	relay := j.start(t.TempDir(), "--ttl=2s")
	j.Write(j.from, recordtest.Events(0, "a", "a")...)
	relay.await("copied_total", 1)
	relay.await("ids", 1)
	relay.await("ids", 0)
	j.Write(j.from, recordtest.Event(0, "a"))
	j.awaitCopies("a a")
}

func TestExactlyOnceSkipsAbortedRecordsAndReachesLagZero(t *testing.T) {
	t.Parallel()
	j := newOnceJob(t, 1)
	j.start(t.TempDir(), "--shard-by=id") // which has no effect
	source, err := kgo.NewClient(kgo.SeedBrokers(brokers(t)...), kgo.TransactionalID(topicName(t)), kgo.DefaultProduceTopic(j.from))
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	for i, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		event := &kgo.Record{Value: fmt.Append(nil, i), Headers: []kgo.RecordHeader{{Key: "event_id", Value: []byte("a")}}}
		if err := errors.Join(source.BeginTransaction(), source.ProduceSync(t.Context(), event).FirstErr(), source.EndTransaction(t.Context(), end)); err != nil {
			t.Fatal(err)
		}
	}
	expect.Eventually(t, "a commit past the last marker", func() bool { return j.Committed(j.group, j.from, 0) == 6 })
	j.awaitCopies("1")
}

func TestExactlyOnceRefusesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	j, dir := newOnceJob(t, 1), t.TempDir()
	relay := j.start(dir)
	expectCLI(t, j.changelog, j.commandLine(dir), 3, "in use")
	for _, driver := range []string{"librdkafka", "franz-go"} {
		expectCLI(t, j.changelog, "add a --driver="+driver, 2, "an exactly-once relay's topic")
		expectCLI(t, j.changelog, "filter --driver="+driver, 3, "the changelog of an exactly-once relay")
	}
	relay.stop(syscall.SIGTERM)

	another := *j
	another.group = topicName(t)
	expectCLI(t, topicName(t), another.commandLine(dir), 3, "not the state directory of this topic")
	expectCLI(t, j.changelog, another.commandLine(dir), 3, "belongs to the group")
	for _, state := range []string{topicName(t), newTopic(t, 3, nil)} {
		expectCLI(t, state, "add a", 0, "added")
		expectCLI(t, state, j.commandLine(t.TempDir()), 3, "as a repository's state topic does")
		expectCLI(t, state, "contains a", 0, "seen")
	}

	// None of that has harmed the changelog, which a renamed group may take over.
	j.Write(j.from, recordtest.Events(0, "a", "a")...)
	another.start(dir, "--shared-state")
	j.awaitCopies("a")
}
