package diskwindow

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestOpenRefusesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, content, want string }{
		{"notes.txt", "", `it holds "notes.txt"`},
		{labelFile, "seenlog relay folder 1\ntag \"other\"\n", `belongs to "other", not to "tag"; name another`},
		{labelFile, "seenlog relay folder 2\nnews\n", "has format 2"},
		{labelFile, "seenlog relay folder 1\ntag \"ta", "no label of ours"},
		{labelFile, "", "no label of ours"},
	} {
		d := dir{vfs.NewMem(), "/state"}
		check(t, d.create())
		check(t, d.replace(c.file, []byte(c.content)))
		for range 2 { // the first refusal leaves it unlocked, and as it was
			if _, err := Open(config(d.fs)); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%q: got %v, want %q", c.content, err, c.want)
			}
		}
	}
}

func TestOpenTakesANewVolumeAndAnyTag(t *testing.T) {
	t.Parallel()
	cfg := config(vfs.NewMem())
	cfg.Tag = "a \"b\"\n%d\xff"
	check(t, cfg.FS.MkdirAll("/state/lost+found", 0o700))
	for range 2 {
		f, _ := open(t, cfg)
		check(t, f.Close())
	}
}

func TestFolderAndShardOpenOnce(t *testing.T) {
	t.Parallel()
	cfg := Config{Dir: filepath.Join(t.TempDir(), "new", "state"), TTL: ttl}
	f, _ := open(t, cfg)
	if _, err := f.Shard(0); !errors.Is(err, ErrInUse) {
		t.Errorf("second shard: %v", err)
	}
	cfg.Dir += "/../state"
	if _, err := Open(cfg); !errors.Is(err, ErrInUse) {
		t.Errorf("second folder: %v", err)
	}
}

func TestIDOutlastsARestartAndAMoveButNotACopy(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	id := func(name string) string {
		f, _ := open(t, Config{Dir: filepath.Join(root, name), TTL: ttl})
		check(t, f.Close())
		return f.ID()
	}
	first := id("a")
	check(t, os.Rename(filepath.Join(root, "a"), filepath.Join(root, "moved")))
	check(t, os.CopyFS(filepath.Join(root, "copy"), os.DirFS(filepath.Join(root, "moved"))))
	if id("moved") != first || id("new") == first || id("copy") == first && runtime.GOOS != "windows" {
		t.Errorf("first %s, moved %s, new %s, copy %s", first, id("moved"), id("new"), id("copy"))
	}
}

const (
	childVariable = "DISKWINDOW_TEST_CHILD"
	childBatch    = 100
)

// addUntilKilled is the child process. It prints a line for each add.
func addUntilKilled(dir string) {
	f, err := Open(Config{Dir: dir, TTL: ttl, memtableIDs: childBatch})
	if err != nil {
		log.Fatal(err)
	}
	s, err := f.Shard(0)
	for n := 0; err == nil; n++ {
		err = s.Add(ids(n*childBatch, (n+1)*childBatch), epoch, int64(n+1))
		fmt.Println()
	}
	log.Fatal(err)
}

func TestKilledProcessFreesItsLockAndLosesTwoMemtablesAtMost(t *testing.T) {
	t.Parallel()
	const adds = 10
	cfg := Config{Dir: t.TempDir(), TTL: ttl}
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childVariable+"="+cfg.Dir), os.Stderr
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	lines := bufio.NewScanner(out)
	for range adds {
		lines.Scan()
	}
	if _, err := Open(cfg); !errors.Is(err, ErrInUse) {
		t.Errorf("beside the child: %v", err)
	}
	check(t, child.Process.Kill())
	_ = child.Wait() // reports the kill

	_, s := open(t, cfg)
	next := int(s.Next())
	if next < adds-2 {
		t.Errorf("next is %d after %d adds", next, adds)
	}
	expect(t, s, ids(0, next*childBatch), true)
	expect(t, s, ids(next*childBatch, (next+3)*childBatch), false)
}

var writeGolden = flag.String("write-golden", "", "directory in which to write a golden folder for a new format")

// A folder that a release wrote must open in every later one, so never rewrite it.
func TestGoldenFolderOpens(t *testing.T) {
	t.Parallel()
	if *writeGolden != "" {
		f, s := open(t, Config{Dir: *writeGolden, Tag: "golden", TTL: ttl})
		check(t, s.Add(ids(0, 300), epoch, 7))
		check(t, s.Add(ids(300, 310), epoch.Add(ttl), 42))
		check(t, f.Close())
	}
	cfg := Config{Dir: t.TempDir(), Tag: "golden", TTL: ttl}
	check(t, os.CopyFS(cfg.Dir, os.DirFS("testdata/format-v1")))
	f, s := open(t, cfg)
	expect(t, s, ids(0, 310), true)
	expect(t, s, ids(310, 1000), false)
	if stats := f.Stats(); s.Next() != 42 || stats.IDs != 310 || !stats.Oldest.Equal(epoch) {
		t.Errorf("next is %d, stats are %+v", s.Next(), stats)
	}
	check(t, s.Expire(epoch.Add(ttl+time.Millisecond)))
	expect(t, s, ids(0, 300), false)
	expect(t, s, ids(300, 310), true)
}
