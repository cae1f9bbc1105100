package store

import (
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/seenlog/seenlog/internal/store/vfs"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

var writeGolden = flag.String("write-golden", "", "directory in which to write a golden state directory for a new format")

// A store that a release wrote must open in every later one, so never rewrite one.
func golden(t *testing.T, name string) Config {
	cfg := Config{Dir: t.TempDir(), Tag: "golden", TTL: ttl}
	expect.NoError(t, os.CopyFS(cfg.Dir, os.DirFS(filepath.Join("testdata", name))))
	return cfg
}

func TestFormat2Opens(t *testing.T) {
	t.Parallel()
	const large = int64(1<<62 + 1)
	all, want := ids(0, 200), map[Fingerprint]string{}
	first, second := Batch{}, Batch{State: large}
	for n, fp := range all[:150] {
		first.Put(fp, valueOf(n))
		want[fp] = string(valueOf(n))
	}
	second.Remove(all[0])
	second.Put(all[1], []byte("new"))
	delete(want, all[0])
	want[all[1]] = "new"
	if *writeGolden != "" {
		f, s := open(t, Config{Dir: *writeGolden, Tag: "golden", TTL: ttl})
		expect.NoError(t, s.Write(&first, epoch, 7))
		expect.NoError(t, s.Write(&second, epoch.Add(ttl), 42))
		expect.NoError(t, f.Close())
	}
	_, s := open(t, golden(t, "format-v2"))
	var state int64
	expect.NoError(t, s.State(&state))
	if got := values(t, s, all); !maps.Equal(got, want) || s.Next() != 42 || state != large {
		t.Errorf("holds %d values, next is %d, and the state is %d", len(got), s.Next(), state)
	}
}

// The migration is cut short at each operation in turn, and then goes through.
func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	for room, migrated := 0, false; !migrated; room++ {
		cfg := golden(t, "format-v1")
		failing, left := cfg, room
		failing.FS = vfs.Intercept(vfs.OS, func(op vfs.Op, _ string) error {
			if op >= vfs.Create {
				left--
			}
			if left < 0 {
				return syscall.EPERM
			}
			return nil
		})
		f, err := Open(failing)
		if err == nil {
			_, err = f.Shard(0)
			err = errors.Join(err, f.Close())
		}
		migrated = err == nil

		f, s := open(t, cfg)
		expectHeld(t, s, ids(0, 310), true)
		expectHeld(t, s, ids(310, 1000), false)
		if stats := f.Stats(); s.Next() != 42 || stats.IDs != 310 || !stats.Oldest.Equal(epoch) {
			t.Errorf("next is %d, stats are %+v", s.Next(), stats)
		}
		expect.NoError(t, s.Expire(epoch.Add(ttl+time.Millisecond)))
		expectHeld(t, s, ids(0, 300), false)
		expectHeld(t, s, ids(300, 310), true)
	}
}

func TestDamagedFormat1OpensEmpty(t *testing.T) {
	t.Parallel()
	cfg := golden(t, "format-v1")
	tables, err := filepath.Glob(filepath.Join(cfg.Dir, "shard-0", "*.sst"))
	expect.NoError(t, err)
	content, err := os.ReadFile(tables[0])
	expect.NoError(t, err)
	content[100] ^= 1
	expect.NoError(t, os.WriteFile(tables[0], content, 0o600))
	_, s := open(t, cfg)
	expectHeld(t, s, ids(0, 310), false)
	if s.Next() != 0 {
		t.Errorf("next is %d", s.Next())
	}
}
