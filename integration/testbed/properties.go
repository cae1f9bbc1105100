package testbed

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Every broker has these listeners. Brokers reach each other on their own, so
// that a proxy in front of the client listener does not carry replication.
const (
	clientListener     = "CLIENT"
	internalListener   = "INTERNAL"
	controllerListener = "CONTROLLER"
)

// clusterID is any 16 bytes in base64.
const clusterID = "c2VlbmxvZy10ZXN0YmVkIQ"

type listener struct {
	name, protocol   string
	bind, advertised string
}

// brokerProperties returns one node's settings. Voters are "id@host:port", one for each node.
func brokerProperties(id int, dataDir string, voters []string, listeners []listener) map[string]string {
	var binds, advertised, protocols []string
	for _, l := range listeners {
		binds = append(binds, l.name+"://"+l.bind)
		advertised = append(advertised, l.name+"://"+l.advertised)
		protocols = append(protocols, l.name+":"+l.protocol)
	}
	replicas := strconv.Itoa(min(len(voters), 3))
	majority := strconv.Itoa(min(len(voters), 3)/2 + 1)

	return map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(id),
		"log.dirs":                       dataDir,
		"controller.quorum.voters":       strings.Join(voters, ","),
		"listeners":                      strings.Join(binds, ","),
		"advertised.listeners":           strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","),
		"controller.listener.names":      controllerListener,
		"inter.broker.listener.name":     internalListener,

		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"min.insync.replicas":                      majority,
		"transaction.state.log.min.isr":            majority,

		// Groups form, and dead members and brokers are noticed, without long waits.
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
		"group.initial.rebalance.delay.ms":     "0",
		"group.min.session.timeout.ms":         "1000",
		"broker.heartbeat.interval.ms":         "500",
		"broker.session.timeout.ms":            "5000",

		// Compaction and retention act within a second of a segment being due.
		"log.cleaner.backoff.ms":          "250",
		"log.retention.check.interval.ms": "500",
		"log.initial.task.delay.ms":       "500",
		"log.cleaner.dedupe.buffer.size":  strconv.Itoa(32 << 20), // the default, 128 MiB, needs a large heap
	}
}

func formatProperties(properties map[string]string) []byte {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var file bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&file, "%s=%s\n", key, escape.Replace(properties[key]))
	}
	return file.Bytes()
}

// jvmFlags trades peak speed for a quick, cheap start unless fullJIT is set.
func jvmFlags(heapMiB int, fullJIT bool) []string {
	flags := []string{fmt.Sprintf("-Xmx%dm", heapMiB), "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError"}
	if fullJIT {
		return flags
	}
	return append(flags, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
}
