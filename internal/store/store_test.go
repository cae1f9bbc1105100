package store

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/seenlog/seenlog/internal/testing/expect"
	"github.com/seenlog/seenlog/internal/testing/memfs"
)

func TestOpenRefusesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, content, want string }{
		{"notes.txt", "", `it holds "notes.txt"`},
		{labelFile, "seenlog relay folder 1\ntag \"other\"\n", `belongs to "other", not to "tag"; name another`},
		{labelFile, "seenlog state folder 3\nnews\n", "has format 3"},
		{labelFile, "seenlog relay folder 1\ntag \"ta", "no label of ours"},
		{labelFile, "", "no label of ours"},
	} {
		d := dir{memfs.New(), "/state"}
		expect.NoError(t, d.create())
		expect.NoError(t, d.replace(c.file, []byte(c.content)))
		for range 2 { // the first refusal leaves it unlocked, and as it was
			if _, err := Open(config(d.fs)); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%q: got %v, want %q", c.content, err, c.want)
			}
		}
	}
}

func TestOpenTakesANewVolumeAndAnyTag(t *testing.T) {
	t.Parallel()
	cfg := config(memfs.New())
	cfg.Tag = "a \"b\"\n%d\xff"
	expect.NoError(t, dir{cfg.FS, "/state/lost+found"}.create())
	for range 2 {
		f, _ := open(t, cfg)
		expect.NoError(t, f.Close())
	}
}

func TestStoreAndShardOpenOnce(t *testing.T) {
	t.Parallel()
	cfg := Config{Dir: filepath.Join(t.TempDir(), "new", "state"), TTL: ttl}
	f, _ := open(t, cfg)
	if _, err := f.Shard(0); !errors.Is(err, ErrInUse) {
		t.Errorf("second shard: %v", err)
	}
	cfg.Dir += "/../state"
	if _, err := Open(cfg); !errors.Is(err, ErrInUse) {
		t.Errorf("second store: %v", err)
	}
}

func TestIDOutlastsARestartAndAMoveButNotACopy(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	id := func(name string) string {
		f, _ := open(t, Config{Dir: filepath.Join(root, name), TTL: ttl})
		expect.NoError(t, f.Close())
		return f.ID()
	}
	first := id("a")
	expect.NoError(t, os.Rename(filepath.Join(root, "a"), filepath.Join(root, "moved")))
	expect.NoError(t, os.CopyFS(filepath.Join(root, "copy"), os.DirFS(filepath.Join(root, "moved"))))
	if id("moved") != first || id("new") == first || id("copy") == first && runtime.GOOS != "windows" {
		t.Errorf("first %s, moved %s, new %s, copy %s", first, id("moved"), id("new"), id("copy"))
	}
}

const (
	childVariable = "STORE_TEST_CHILD"
	childBatch    = 100
)

// addUntilKilled is the child process. It prints a line for each add.
func addUntilKilled(dir string) {
	f, err := Open(Config{Dir: dir, TTL: ttl, memtableRecords: childBatch})
	if err != nil {
		log.Fatal(err)
	}
	s, err := f.Shard(0)
	for n := 0; err == nil; n++ {
		err = s.add(ids(n*childBatch, (n+1)*childBatch), epoch, int64(n+1))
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
	expect.NoError(t, err)
	expect.NoError(t, child.Start())
	lines := bufio.NewScanner(out)
	for range adds {
		lines.Scan()
	}
	if _, err := Open(cfg); !errors.Is(err, ErrInUse) {
		t.Errorf("beside the child: %v", err)
	}
	expect.NoError(t, child.Process.Kill())
	_ = child.Wait() // reports the kill

	_, s := open(t, cfg)
	next := int(s.Next())
	if next < adds-2 {
		t.Errorf("next is %d after %d adds", next, adds)
	}
	expectHeld(t, s, ids(0, next*childBatch), true)
	expectHeld(t, s, ids(next*childBatch, (next+3)*childBatch), false)
}

func TestFormerTagEmptiesTheStoreAndKeepsItsID(t *testing.T) {
	t.Parallel()
	disk, _ := filled(t)
	former, _ := open(t, config(disk))
	expect.NoError(t, former.Close())
	cfg := config(disk)
	cfg.Tag, cfg.FormerTags = "new", []string{"tag"}
	f, s := open(t, cfg)
	expectHeld(t, s, ids(0, 200), false)
	if f.ID() != former.ID() || s.Next() != 0 {
		t.Errorf("the ID went from %s to %s, and next is %d", former.ID(), f.ID(), s.Next())
	}
	expect.NoError(t, s.add(ids(0, 1), epoch, 1))
	expect.NoError(t, f.Close())
	if _, err := Open(config(disk)); !errors.Is(err, ErrForeign) {
		t.Errorf("with the former tag: %v", err)
	}
	_, s = open(t, cfg)
	expectHeld(t, s, ids(0, 1), true)
}

func TestOnlyTheOwnerMayReadTheFiles(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "state")
	_, s := open(t, Config{Dir: root, TTL: ttl})
	expect.NoError(t, s.add(ids(0, 1), epoch, 1))
	expect.NoError(t, s.Flush())
	var files int
	expect.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		files++
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	if files != 7 {
		t.Errorf("%d files and directories", files)
	}
}
