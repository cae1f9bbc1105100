package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/testing/expect"
)

func TestANewTempDirRemovesOnlyAbandonedOnes(t *testing.T) {
	t.Parallel()
	base := t.TempDir()
	create := func() tempDir {
		dir, err := newTempDir(base)
		expect.NoError(t, err)
		return dir
	}
	running, killed := create(), create()
	defer func() { expect.NoError(t, running.remove()) }()
	expect.NoError(t, killed.lock.Close())
	starting, foreign := filepath.Join(base, tempDirPrefix+"not-yet-locked"), filepath.Join(base, "other")
	expect.NoError(t, os.Mkdir(starting, 0o700), os.Mkdir(foreign, 0o700))
	earlier := time.Now().Add(-2 * tempDirGrace)
	for _, path := range []string{running.path, killed.path, foreign} {
		expect.NoError(t, os.Chtimes(path, earlier, earlier))
	}

	expect.NoError(t, create().remove())
	left, err := filepath.Glob(filepath.Join(base, "*"))
	if want := []string{foreign, running.path, starting}; !slices.Equal(left, want) || err != nil {
		t.Errorf("got %q, %v; want %q", left, err, want)
	}
}
