// Package broadcast is the state topic: its record format, its set-up, and
// publishing to it, replaying it and following it.
//
// Programs that deduplicate want package repository, which is built on this
// one. Use broadcast to write tools that look at the topic itself.
//
// The caller's duties, in order:
//
//  1. [Connect], with ReadOnly unless it means to write.
//  2. [Topic.Read] a range of offsets, then [Topic.Follow] from where that
//     ended. Only one goroutine may read at a time. [Topic.Fetch] gets
//     the record at one offset, beside either.
//  3. While following, call [Topic.CatchUp] every few seconds. That is what
//     notices new partitions and a recreated topic.
//  4. To write, [Topic.OpenWriter]. When the [Writer] is done, or a record has not
//     come back in time, close it and only then open another. Reading goes on.
//  5. After an error that wraps [ErrBroken], close, connect anew and start over.
//  6. [Topic.Close].
//
// Not promised: that a record is stored because Publish returned nil, or that
// it is not stored because the Writer ended. Only an [Ack] or reading it back tells.
package broadcast
