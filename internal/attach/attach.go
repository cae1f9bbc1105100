// Package attach carries a consumer's digests and origins to a repository's DoBatch,
// and its conflicts back. They travel in the context, which passes through whatever a
// user has wrapped around the repository, and adds nothing to the public interfaces.
package attach

import (
	"context"
	"slices"

	"github.com/seenlog/seenlog/internal/record"
)

// Batch accompanies one call of DoBatch. All of it goes by position.
type Batch struct {
	// IDs are those of the call. A call with other IDs leaves the batch alone.
	IDs []string
	// Attachments ride on the adds.
	Attachments []record.Attachment
	// Conflicts is nil until a repository takes the batch. Once the call has returned,
	// it marks the duplicates whose digest contradicts the first copy's.
	Conflicts []bool
}

type key struct{}

// With returns the context for the call.
func With(ctx context.Context, b *Batch) context.Context {
	return context.WithValue(ctx, key{}, b)
}

// Take returns the context's batch if it is about these IDs, or else nil. The context that
// it returns has none, so that a call from within the work does not take it too.
func Take(ctx context.Context, ids []string) (context.Context, *Batch) {
	b, _ := ctx.Value(key{}).(*Batch)
	if b == nil {
		return ctx, nil
	}
	ctx = With(ctx, nil)
	if len(b.Attachments) != len(ids) || !slices.Equal(b.IDs, ids) {
		return ctx, nil
	}
	b.Conflicts = make([]bool, len(ids))
	return ctx, b
}
