package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/seenlog/seenlog/internal/machine"
	"github.com/seenlog/seenlog/repository"
)

// toolReplicaFlags are for commands that open a repository with the replicas' window. The flag has
// no variable, since one that is set for a replica would name a directory which is in use.
type toolReplicaFlags struct {
	toolWindowFlags
	StateDir string `group:"repository" placeholder:"DIR" help:"Keep the IDs in this directory, so that the next run reads only what is new; by default, in a temporary one, unless a capacity limits them."`
}

func (f toolReplicaFlags) window(ctx context.Context, con *console) toolReplica {
	return toolReplica{f.toolWindowFlags.window(ctx, con), f.StateDir, con}
}

type toolReplica struct {
	window *toolWindow
	dir    string
	con    *console
}

func (r toolReplica) apply(cfg *repository.Config) (err error) {
	if err := r.window.apply(cfg); err != nil {
		return err
	}
	cfg.Dir = r.dir
	if cfg.Dir != "" || !r.window.isWhole() {
		return nil
	}
	if cfg.Dir, err = r.con.tempDir(); err != nil {
		makeDoWithMemory(cfg)
	}
	return nil
}

// openOnDisk opens a repository with a state directory, also if none was named. It returns the directory too.
func openOnDisk(ctx context.Context, con *console, cfg repository.Config) (repo *repository.Repository, dir string, err error) {
	dirs := []string{cfg.Dir}
	if cfg.Dir == "" {
		if dirs, err = defaultStateDirs(con, cfg); err != nil {
			return nil, "", err
		}
	}
	for _, cfg.Dir = range dirs {
		repo, err = openRepository(ctx, con, cfg)
		if !errors.Is(err, repository.ErrDirInUse) {
			break
		}
	}
	return repo, cfg.Dir, err
}

func defaultStateDirs(con *console, cfg repository.Config) ([]string, error) {
	dirs, lasting := machine.StateDirs(cfg.Topic, strings.Join(slices.Sorted(slices.Values(cfg.Brokers)), ","))
	if lasting == nil {
		lasting = os.MkdirAll(dirs[0], 0o700)
	}
	if lasting == nil {
		return dirs, nil
	}
	dir, err := con.tempDir()
	return []string{dir}, err
}
