// Package idempotency is net/http middleware for the Idempotency-Key header: a handler runs once for
// a key, on whichever replica is asked first, and every retry gets that run's response.
//
// It guards POST and PATCH requests that have a key. The caller's duties, in order:
//
//  1. Open a repository with a TTL, and a capacity that holds all the keys of that time.
//  2. Choose [Config.Scope], so that no client gets another's response.
//  3. Put authentication and compression outside the middleware. A replay skips all that is inside.
//  4. To stop, shut down the server, then the middleware, and then close the repository.
//
// Responses are stored in the state topic, so whoever reads the topic reads them.
//
// A handler does run again if its process dies, or loses Kafka for longer than a lease term, before
// the response is stored. In the second case its context is cancelled with [repository.ErrLeaseLost].
package idempotency
