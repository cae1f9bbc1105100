package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/pprof/profile"
	"github.com/google/uuid"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/integration/camel"
	"github.com/seenlog/seenlog/integration/testbed"
)

// A rig is the servers that all rows share. The rivals start when first needed.
type rig struct {
	options
	kafka []string
	admin *kafka.AdminClient
	camel func() (*camel.JVM, error)
	redis func() (addr string, err error)
	// The workers are built against this checkout and, if one was named, against the release.
	today, released string
	profiles        []*profile.Profile
	cleanUp         cleanUp
}

// cleanUp holds what is to be undone, last first.
type cleanUp []func() error

func (c *cleanUp) add(undo func() error) { *c = append(*c, undo) }

func (c *cleanUp) run() (err error) {
	for _, undo := range slices.Backward(*c) {
		err = errors.Join(err, undo())
	}
	return err
}

func startRig(ctx context.Context, opts options) (*rig, error) {
	r := &rig{options: opts, kafka: strings.Split(opts.brokers, ",")}
	if err := r.buildWorkers(ctx); err != nil {
		return nil, errors.Join(err, r.cleanUp.run())
	}
	if opts.brokers == "" {
		log.Print("starting Kafka")
		cluster, err := testbed.StartCluster(ctx, testbed.Options{FullJIT: true, HeapMiB: 1024, Properties: map[string]string{
			// Kafka's defaults, which the test bed shortens.
			"log.cleaner.backoff.ms": "15000", "log.retention.check.interval.ms": "300000",
			"broker.heartbeat.interval.ms": "2000", "broker.session.timeout.ms": "9000",
		}})
		if err != nil {
			return nil, errors.Join(err, r.cleanUp.run())
		}
		r.cleanUp.add(cluster.Close)
		r.kafka = cluster.Brokers()
	}
	var err error
	if r.admin, err = kafka.NewAdminClient(r.clientConfig()); err != nil {
		return nil, errors.Join(err, r.cleanUp.run())
	}
	r.cleanUp.add(func() error { r.admin.Close(); return nil })
	r.camel = sync.OnceValues(func() (*camel.JVM, error) { return r.startCamel(ctx) })
	r.redis = sync.OnceValues(func() (string, error) { return r.startRedis(ctx) })
	if opts.brokers == "" {
		if err := r.warmKafka(ctx); err != nil {
			return nil, errors.Join(err, r.cleanUp.run())
		}
	}
	return r, nil
}

// warmKafka sends many small requests, so that the broker's compiler does not compete with the first row.
func (r *rig) warmKafka(ctx context.Context) (err error) {
	log.Printf("warming Kafka for %v", r.warmUp)
	t := &trial{rig: r}
	defer func() { err = errors.Join(err, t.cleanUp.run()) }()
	take, err := t.startWorker(ctx, r.today, load.Job{Work: load.Add, Callers: load.Callers{Count: 2, IDsPerCall: 1}, Length: r.warmUp})
	if err != nil {
		return err
	}
	_, err = take(ctx, 0)
	return err
}

func (r *rig) clientConfig() *kafka.ConfigMap {
	return &kafka.ConfigMap{"bootstrap.servers": strings.Join(r.kafka, ","), "allow.auto.create.topics": false, "log_level": 3}
}

// startCamel returns a JVM whose compiler has had time to work.
func (r *rig) startCamel(ctx context.Context) (_ *camel.JVM, err error) {
	log.Printf("  starting Camel, and warming it for %v", r.warmUp)
	jvm, err := camel.Start(ctx, camel.Options{FullJIT: true})
	if err != nil {
		return nil, err
	}
	r.cleanUp.add(jvm.Close)

	t := &trial{rig: r}
	defer func() { err = errors.Join(err, t.cleanUp.run()) }()
	for _, producer := range []map[string]string{tunedProducer(), nil} {
		replicas, err := t.openCamel(ctx, jvm, producer, 1)
		if err != nil {
			return nil, err
		}
		if _, err := replicas[0].TimeAdds(ctx, camel.Load{Threads: 16, Duration: r.warmUp / 2}); err != nil {
			return nil, err
		}
	}
	return jvm, nil
}

// topicName returns a new name. The topic is deleted with the trial.
func (t *trial) topicName() string {
	name := "seenlog-bench-" + uuid.NewString()
	t.deleteLater(name)
	return name
}

// deleteLater deletes a topic with the trial, if it exists then.
func (t *trial) deleteLater(name string) {
	t.cleanUp.add(func() error {
		results, err := t.admin.DeleteTopics(context.Background(), []string{name})
		if err == nil && !slices.Contains([]kafka.ErrorCode{kafka.ErrNoError, kafka.ErrUnknownTopicOrPart}, results[0].Error.Code()) {
			err = results[0].Error
		}
		if err != nil {
			return fmt.Errorf("delete topic %s: %w", name, err)
		}
		return nil
	})
}

// createTopic makes a topic that has the broker's settings, and keeps its writers' timestamps.
func (t *trial) createTopic(ctx context.Context, partitions int) (string, error) {
	name := t.topicName()
	return name, testbed.CreateTopic(ctx, t.admin, name, partitions, map[string]string{"message.timestamp.type": "CreateTime"})
}

// openCamel opens replicas on a new topic, which are closed with the trial.
func (t *trial) openCamel(ctx context.Context, jvm *camel.JVM, producer map[string]string, count int) (replicas []*camel.Repository, err error) {
	topic, err := t.createTopic(ctx, 1)
	if err != nil {
		return nil, err
	}
	for range count {
		repo, err := jvm.Open(ctx, camel.Config{Brokers: t.kafka, Topic: topic, Capacity: t.capacity, Producer: producer})
		if err != nil {
			return nil, err
		}
		t.cleanUp.add(repo.Close)
		replicas = append(replicas, repo)
	}
	return replicas, nil
}

// camelContender starts the JVM, if need be, before it prepares.
func (t *trial) camelContender(name string, prepare func(context.Context, *camel.JVM) (load.Turn, error)) contender {
	return contender{name, rival, func(ctx context.Context) (load.Turn, error) {
		jvm, err := t.camel()
		if err != nil {
			return nil, err
		}
		return prepare(ctx, jvm)
	}}
}
