// Package integration tests seenlog against real Apache Kafka and Apache Camel.
// It holds only tests, behind the build tag "integration". Run them with
// "make integration"; docs/testing.md says where the broker comes from.
package integration
