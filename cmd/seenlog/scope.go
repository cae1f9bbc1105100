package main

import (
	"context"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/internal/cli/filter"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/repository"
)

// scopeFlags are for commands that can keep to one scope.
type scopeFlags struct {
	Scope scopeName `group:"repository" env:"SEENLOG_SCOPE" placeholder:"NAME" help:"Keep to this scope, whose IDs no other scope sees."`
}

// scopeName is empty if no scope was named.
type scopeName string

// Decode refuses --scope "$UNSET", which would share the IDs of those who have no scope.
func (s *scopeName) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("name")
	if err != nil {
		return err
	}
	if *s = scopeName(token.String()); *s == "" || len(*s) > record.MaxScopeLength {
		return fmt.Errorf("a scope's name has 1 to %d bytes, not %d", record.MaxScopeLength, len(*s))
	}
	return nil
}

// idStore is what a repository and its scopes have in common.
type idStore interface {
	repository.Idempotent
	filter.Repository
	Do(ctx context.Context, id string, work func(context.Context) error) (bool, error)
	AddBatch(ctx context.Context, ids []string) ([]bool, error)
	Forget(ctx context.Context, opts repository.ForgetOptions) (repository.Forgotten, error)
	Sync(ctx context.Context) error
	Announce(ctx context.Context, group repository.Group) (others []string, err error)
}

// within returns the scope that was named, or else repo itself.
func (f scopeFlags) within(repo *repository.Repository) (idStore, error) {
	if f.Scope == "" {
		return repo, nil
	}
	return repo.Scope(string(f.Scope))
}

// openStore opens the repository with the replicas' window, once the checks have passed, and returns the scope that was named.
func (f *toolRepositoryFlags) openStore(ctx context.Context, con *console, checks ...func(*toolWindow) error) (store idStore, closeStore func(), err error) {
	replica := f.window(ctx, con)
	cfg, err := f.config(con, f.leaseFlags, f.writerFlags, replica, keptTTL{replica.window})
	if err != nil {
		return nil, nil, err
	}
	for _, check := range checks {
		if err := check(replica.window); err != nil {
			return nil, nil, err
		}
	}
	repo, err := openRepository(ctx, con, cfg)
	if err != nil {
		return nil, nil, err
	}
	closeStore = func() { closeRepository(con, repo) }
	store, err = f.storeIn(ctx, repo, cfg, func(error) {})
	if err != nil {
		closeStore()
		return nil, nil, err
	}
	return store, closeStore, nil
}
