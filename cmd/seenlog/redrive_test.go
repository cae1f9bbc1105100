package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seenlog/seenlog/kafkatest"
)

func TestRedrive(t *testing.T) {
	t.Parallel()
	broker := kafkatest.New(t)
	redrive := func(args ...string) result {
		return seenlog(t, slices.Concat([]string{"redrive", "-b", broker.Brokers()[0], "--from=dead"}, args)...)
	}
	for _, bad := range []string{"--group=", "--id=", "--limit=0", "--to=dead", "--to=dead-redriven", "--since=yesterday"} {
		redrive(bad).expect(t, exitUsage, "")
	}
	redrive("--yes").expectFailure(t, exitFailed, `"dead" does not exist`)

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Brokers()...), kgo.DefaultProduceTopic("dead"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	letter := &kgo.Record{Headers: []kgo.RecordHeader{
		{Key: "seenlog.topic", Value: []byte("orders")}, {Key: "seenlog.id", Value: []byte("\xff")}, {Key: "seenlog.error", Value: []byte("a\nb")},
	}}
	err = errors.Join(broker.CreateTopic("dead", 1), broker.CreateTopic("orders", 1), client.ProduceSync(t.Context(), letter, &kgo.Record{}).FirstErr())
	if err != nil {
		t.Fatal(err)
	}
	redrive().expect(t, exitNo, "would send 1 letter (1 to orders); 0 sent earlier, 0 filtered out, 1 held back; add --yes to go ahead\n")
	redrive("-X", "group.instance.id=orders-0").expectFailure(t, exitNo, "the letter at 0@1 is held back: it names no source")
	redrive("--list").expectPart(t, exitNo, "\t0@0\t\"\\xff\"\t\"\"\t\"a\\nb\"\tto orders\n")
	redrive("--list", "--json").expectPart(t, exitNo, `"offset":0,"id_base64":"/w==","source":"orders","error":"a\nb","to":"orders"}`)
	redrive("--yes", "--id", "\xff").expect(t, exitOK, "sent 1 letter (1 to orders); 0 sent earlier, 1 filtered out, 0 held back\n")
	redrive("--yes", "--json", "--to=orders").
		expect(t, exitOK, `{"from":"dead","dry_run":false,"sent":1,"sent_to":{"orders":1},"held":0,"sent_earlier":1,"filtered_out":0}`+"\n")
}
