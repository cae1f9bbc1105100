// Package camel runs Apache Camel's own KafkaIdempotentRepository on the local
// JVM, for the tests and benchmarks that set it beside seenlog.
//
// The caller creates the topics, and closes the [JVM]. A JDK (17 or newer) must
// be on the PATH, and so must Maven until the jars are cached. The repositories
// of one JVM share nothing but Kafka, so one JVM can hold several replicas.
//
// Not promised: any protection. The harness takes commands on a loopback port
// from whoever connects.
package camel
