package diskwindow

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
)

const (
	formatVersion = 1

	labelFile   = "FOLDER"
	labelHeader = "seenlog relay folder %d\n"
	labelTag    = "tag %q\n"
	idFile      = "ID"
	lockFile    = "LOCK"
)

// claim locks the directory, and makes sure that it is tag's folder.
func claim(d dir, tag string) (io.Closer, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	// Look first, so as to leave no lock file among somebody else's files.
	if err := checkOurs(d); err != nil {
		return nil, err
	}
	lock, err := d.fs.Lock(d.join(lockFile))
	if _, unopened := errors.AsType[*fs.PathError](err); unopened || errors.Is(err, syscall.ENOLCK) {
		return nil, writeError(err)
	} else if err != nil {
		return nil, fmt.Errorf("%w by another relay (give each replica a folder of its own): %w", ErrInUse, err)
	}
	if err := label(d, tag); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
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

// label writes the folder's version and tag, or checks those that it has.
func label(d dir, tag string) error {
	content, err := d.read(labelFile)
	if errors.Is(err, fs.ErrNotExist) {
		return d.replace(labelFile, fmt.Appendf(nil, labelHeader+labelTag, formatVersion, tag))
	} else if err != nil {
		return err
	}
	const fix = "name another directory, or empty this one to have it restored from the changelog"
	var (
		version int
		found   string
	)
	_, err = fmt.Sscanf(string(content), labelHeader+labelTag, &version, &found)
	switch {
	case version > formatVersion:
		return fmt.Errorf("%w: it has format %d, and this release reads format %d; upgrade, %s", ErrForeign, version, formatVersion, fix)
	case err != nil:
		return fmt.Errorf("%w: its file %s is no label of ours; %s", ErrForeign, labelFile, fix)
	case found != tag:
		return fmt.Errorf("%w: it belongs to %q, not to %q; %s", ErrForeign, found, tag, fix)
	}
	return nil
}

// identify returns the folder's ID. That depends on the inode of the ID file as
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
