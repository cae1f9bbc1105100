//go:build release

package main

import (
	"errors"

	"github.com/seenlog/seenlog/bench/load"
	"github.com/seenlog/seenlog/repository"
)

func (*worker) withDriver(cfg repository.Config) repository.Config { return cfg }

func scopeOf(*repository.Repository, string) (load.Adder, error) {
	return nil, errors.New("the release has no scopes")
}
