// Package testbed starts real Apache Kafka for tests and benchmarks.
//
// [Start] gives a suite its one shared broker, by whichever route the machine
// offers. [StartCluster] gives a caller brokers of its own on the local JVM, to
// configure, kill and freeze; it needs Java 17 or newer, and Maven until the
// jars are cached. [StartPostgres] gives a suite its database.
//
// The caller must Close what it starts. Local brokers also die with the process
// that started them, but then leave their temporary folder behind. Nothing here
// is fit for production: data is not kept, and no client has to log in.
package testbed
