// Package streams is the exactly-once relay's rival: a deduplicator on Kafka Streams, in Deduplicator.java.
package streams

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/seenlog/seenlog/integration/testbed"
)

//go:embed Deduplicator.java pom.xml
var sources embed.FS

// Transactional keeps a store through an unclean stop. Without it, Streams wipes the store and restores all of it.
const Transactional = "enable.transactional.statestores=true"

// Tuning returns the settings that make it fastest on two cores, but for the commit interval.
func Tuning() []string {
	return []string{
		"num.stream.threads=2",
		"rocksdb.config.setter=Deduplicator$TunedRocksDB",
		"producer.batch.size=524288", "producer.buffer.memory=134217728",
		"consumer.max.poll.records=10000", "consumer.max.partition.fetch.bytes=4194304", "buffered.records.per.partition=20000",
		"receive.buffer.bytes=-1", "send.buffer.bytes=-1",
		"enable.metrics.push=false",
	}
}

// Changelog returns the topic that an application makes for its store.
func Changelog(applicationID string) string { return applicationID + "-seen-changelog" }

// Build compiles the deduplicator in an empty folder, and returns the command that runs it.
// To that, add the source, the target, and Streams' settings as NAME=VALUE.
func Build(ctx context.Context, dir string) ([]string, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	jars, err := testbed.Jars(ctx, filepath.Join(dir, "pom.xml"))
	if err != nil {
		return nil, err
	}
	classPath := dir + string(filepath.ListSeparator) + filepath.Join(jars, "*")
	if output, err := exec.CommandContext(ctx, "javac", "-cp", classPath, filepath.Join(dir, "Deduplicator.java")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the Kafka Streams application (needs a JDK, 17 or newer): %w\n%s", err, output)
	}
	return []string{
		"java", "-cp", classPath, "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + dir, // a killed JVM leaves RocksDB's library there
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "Deduplicator",
	}, nil
}
