package store

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/seenlog/seenlog/internal/store/vfs"
)

const (
	formatVersion = 2

	labelFile   = "FOLDER"
	labelHeader = "seenlog %s folder %d\n" // "state", or "relay" in format 1
	labelTag    = "tag %q\n"
	idFile      = "ID"
	lockFile    = "LOCK"
)

// claim locks the directory, unless it is somebody else's.
func claim(d dir) (io.Closer, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	// Look first, so as to leave no lock file among somebody else's files.
	if err := checkOurs(d); err != nil {
		return nil, err
	}
	lock, err := d.fs.Lock(d.join(lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%w by another replica (give each a directory of its own)", ErrInUse)
	}
	return lock, writeError(err)
}

// checkOurs accepts a labelled directory, and one with no more in it than a new
// volume or an interrupted claim leaves.
func checkOurs(d dir) error {
	names, err := d.fs.List(d.path)
	if err != nil || slices.Contains(names, labelFile) {
		return err
	}
	for _, name := range names {
		if name != lockFile && name != labelFile+tempSuffix && name != "lost+found" {
			return fmt.Errorf("%w: it holds %q; name an empty or a new directory", ErrForeign, name)
		}
	}
	return nil
}

// label checks the store's version and tag, and brings them up to date.
func (st *Store) label() error {
	current := fmt.Appendf(nil, labelHeader+labelTag, "state", formatVersion, st.cfg.Tag)
	content, err := st.dir.read(labelFile)
	if errors.Is(err, fs.ErrNotExist) {
		return st.dir.replace(labelFile, current)
	} else if err != nil || bytes.Equal(content, current) {
		return err
	}
	const fix = "name another directory, or empty this one to have it restored from Kafka"
	var (
		kind, tag string
		version   int
	)
	_, err = fmt.Sscanf(string(content), labelHeader+labelTag, &kind, &version, &tag)
	switch {
	case version > formatVersion:
		return fmt.Errorf("%w: it has format %d, and this release reads format %d; upgrade, %s", ErrForeign, version, formatVersion, fix)
	case err != nil:
		return fmt.Errorf("%w: its file %s is no label of ours; %s", ErrForeign, labelFile, fix)
	case tag == st.cfg.Tag:
	case slices.Contains(st.cfg.FormerTags, tag):
		if err := st.eachClosedShard(shardDir.wipe); err != nil {
			return err
		}
	default:
		return fmt.Errorf("%w: it belongs to %q, not to %q; %s", ErrForeign, tag, st.cfg.Tag, fix)
	}
	return st.dir.replace(labelFile, current)
}

// identify returns the store's ID. That depends on the inode of the ID file as
// well as on its random content, so a copy of the file gives another ID.
func identify(d dir) (string, error) {
	info, err := d.fs.Stat(d.join(idFile))
	if errors.Is(err, fs.ErrNotExist) {
		if err = d.replace(idFile, []byte(rand.Text()+"\n")); err == nil {
			info, err = d.fs.Stat(d.join(idFile))
		}
	}
	if err != nil {
		return "", err
	}
	random, err := d.read(idFile)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Append(random, inode(info)))
	return hex.EncodeToString(sum[:16]), nil
}
