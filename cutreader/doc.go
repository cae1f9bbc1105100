//go:build cgo

// Package cutreader reads barrier cuts from the topic __barrier_state, which the krabka broker
// writes. A cut is one offset in each partition of some topics, taken at one logical moment: the
// place to rewind to when work must be done again. On Apache Kafka, publish your own with [Encode].
//
// The caller's duties, in order:
//
//  1. Create a consumer for the [Reader] alone, and subscribe it to nothing. The client wants a
//     group.id, but the Reader joins no group.
//  2. Set enable.partition.eof=true. Without it, a partition whose last records were compacted
//     away cannot be read to its end, and the read fails with [ErrStalled].
//  3. Set enable.auto.commit=false, or the client commits offsets that nobody reads.
//  4. Close the consumer once no call on the Reader is running.
//
// Not promised: that the offsets of a cut are still within their topics' retention, or that a
// Reader notices every recreation of the topic through a [Consumer] other than *kafka.Consumer.
package cutreader
