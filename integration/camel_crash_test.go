//go:build integration

package integration

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/camel"
	"github.com/seenlog/seenlog/internal/testing/recordtest"
	"github.com/seenlog/seenlog/repository"
)

// crashVictimVariable turns the test binary into a replica whose work never ends.
// It holds the brokers, a topic for Do and a topic for Add, separated by spaces.
const crashVictimVariable = "SEENLOG_TEST_CRASH_VICTIM"

func init() {
	if job := strings.Fields(os.Getenv(crashVictimVariable)); len(job) > 0 {
		if err := beCrashVictim(strings.Split(job[0], ","), job[1], job[2]); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

func crashIDs() []string { return recordtest.IDs("order-", 20) }

// crash kills a process while it works on messages, delivers them again to
// another, and counts those whose work is never done.
func (b camelBed) crash(t *testing.T) {
	eager, lazy := b.lostByCamel(t)
	withAdd, withDo := lostBySeenlog(t)
	total := len(crashIDs())
	t.Logf("messages lost, of %d: Camel %d, Camel with eager(false) %d, seenlog's Do %d, seenlog's Add %d", total, eager, lazy, withDo, withAdd)
	if eager != total || withAdd != total || lazy != 0 || withDo != 0 {
		t.Error("want all lost where IDs are marked before the work, and none where they are marked after it")
	}
}

func (b camelBed) lostByCamel(t *testing.T) (eager, lazy int) {
	// deliver opens a replica behind a route, and counts the messages that are turned away.
	deliver := func(jvm *camel.JVM, topic string, eager, hang bool) (dropped int) {
		repo, err := jvm.Open(t.Context(), camel.Config{Brokers: brokers(t), Topic: topic})
		if err == nil {
			t.Cleanup(func() { repo.Close() })
			err = repo.StartRoute(t.Context(), eager)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, id := range crashIDs() {
			began, err := repo.Deliver(t.Context(), id, hang)
			if err != nil {
				t.Fatal(err)
			}
			if !began {
				dropped++
			}
		}
		return dropped
	}

	eagerTopic, lazyTopic, victim := newTopic(t, 1, nil), newTopic(t, 1, nil), startCamel(t)
	if dropped := deliver(victim, eagerTopic, true, true) + deliver(victim, lazyTopic, false, true); dropped > 0 {
		t.Fatalf("Camel dropped %d new messages", dropped)
	}
	if err := victim.Close(); err != nil {
		t.Fatal(err)
	}
	return deliver(b.jvm, eagerTopic, true, false), deliver(b.jvm, lazyTopic, false, false)
}

func lostBySeenlog(t *testing.T) (withAdd, withDo int) {
	doTopic, addTopic := newTopic(t, 1, nil), newTopic(t, 1, nil)
	killCrashVictim(t, strings.Join(brokers(t), ",")+" "+doTopic+" "+addTopic)

	doer, adder := openBesideCamel(t, repository.Config{Topic: doTopic}), openBesideCamel(t, repository.Config{Topic: addTopic})
	for _, id := range crashIDs() {
		ran, err := doer.Do(t.Context(), id, func(context.Context) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		if !ran {
			withDo++
		}
		first, err := adder.Add(t.Context(), id)
		if err != nil {
			t.Fatal(err)
		}
		if !first {
			withAdd++
		}
	}
	return withAdd, withDo
}

// killCrashVictim starts a victim, and kills it once it is at work on every message.
func killCrashVictim(t *testing.T, job string) {
	t.Helper()
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env, victim.Stderr = append(os.Environ(), crashVictimVariable+"="+job), os.Stderr
	if _, err := victim.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	output, err := victim.StdoutPipe()
	if err == nil {
		err = victim.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = victim.Process.Kill() // it may have failed by itself
		_ = victim.Wait()
	}()
	for range crashIDs() {
		var id string
		if _, err := fmt.Fscanln(output, &id); err != nil {
			t.Fatalf("the victim did not begin all its work: %v", err)
		}
	}
}

// beCrashVictim prints each ID once its work has begun in both styles, and lives as long as its input.
func beCrashVictim(addrs []string, doTopic, addTopic string) error {
	ctx := context.Background()
	doer, err := repository.Open(ctx, repository.Config{Brokers: addrs, Topic: doTopic, LeaseTerm: 2 * time.Second})
	if err != nil {
		return err
	}
	adder, err := repository.Open(ctx, repository.Config{Brokers: addrs, Topic: addTopic})
	if err != nil {
		return err
	}
	for _, id := range crashIDs() {
		if _, err := adder.Add(ctx, id); err != nil {
			return err
		}
		go func() {
			_, err := doer.Do(ctx, id, func(context.Context) error {
				fmt.Println(id)
				select {}
			})
			log.Fatalf("Do(%q) returned: %v", id, err)
		}()
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
