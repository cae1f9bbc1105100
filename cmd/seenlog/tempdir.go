package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/seenlog/seenlog/internal/machine"
	"github.com/seenlog/seenlog/internal/store/vfs"
)

const (
	tempDirPrefix = "seenlog-temporary-"
	// tempDirLock is a file that stays locked for as long as the directory's command lives.
	tempDirLock = "in-use"
	// tempDirGrace is the time that a command has between making its directory and locking it.
	tempDirGrace = time.Minute
)

// errNoPlace says that no directory was named, and none can be made.
var errNoPlace = errors.New("there is no place for a state directory")

// tempDir is a directory that its command deletes as it ends, or a later one if it was killed.
type tempDir struct {
	path string
	lock io.Closer
}

// tempDir returns the path for a new directory that only this user may read, and that is deleted when the command ends.
// The cache directory comes first, since the temporary one may be held in memory.
func (c *console) tempDir() (string, error) {
	var dir tempDir
	cache, inCache := machine.CacheDir()
	if inCache == nil {
		dir, inCache = newTempDir(cache)
	}
	if inCache != nil {
		var err error
		if dir, err = newTempDir(os.TempDir()); err != nil {
			return "", fmt.Errorf("%w (%w; %w)", errNoPlace, inCache, err)
		}
	}
	c.tempDirs = append(c.tempDirs, dir)
	return filepath.Join(dir.path, "ids"), nil // a store takes no directory that has other files
}

func (c *console) removeTempDirs() {
	for _, dir := range c.tempDirs {
		if err := dir.remove(); err != nil {
			c.report(err)
		}
	}
}

func newTempDir(base string) (tempDir, error) {
	removeAbandonedDirs(base)
	path, err := os.MkdirTemp(base, tempDirPrefix)
	if err != nil {
		return tempDir{}, err
	}
	dir, err := lockTempDir(path)
	if err != nil {
		return tempDir{}, errors.Join(err, os.RemoveAll(path))
	}
	return dir, nil
}

func lockTempDir(path string) (tempDir, error) {
	lock, err := vfs.OS.Lock(filepath.Join(path, tempDirLock))
	return tempDir{path, lock}, err
}

// remove unlocks first, since Windows deletes no file that is open.
func (d tempDir) remove() error {
	return errors.Join(d.lock.Close(), os.RemoveAll(d.path))
}

// removeAbandonedDirs deletes what killed commands have left. It ignores errors, since the next command tries again.
func removeAbandonedDirs(base string) {
	entries, _ := os.ReadDir(base)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), tempDirPrefix) {
			continue
		}
		info, err := entry.Info()
		if err != nil || !isOwnFile(info) || time.Since(info.ModTime()) < tempDirGrace {
			continue
		}
		if dir, err := lockTempDir(filepath.Join(base, entry.Name())); err == nil {
			_ = dir.remove()
		}
	}
}
