package testbed

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"

//go:embed pom.xml
var kafkaPOM []byte

// KafkaJars returns a folder that holds the jars of an Apache Kafka broker.
func KafkaJars(ctx context.Context) (string, error) {
	return resolve(ctx, kafkaPOM)
}

// Jars returns a folder that holds the run-time dependencies of a pom.xml.
// The folder is cached under the user's cache directory by the file's content,
// so only the first call needs Maven and the network. Several processes may
// call it at once.
func Jars(ctx context.Context, pomPath string) (string, error) {
	pom, err := os.ReadFile(pomPath)
	if err != nil {
		return "", err
	}
	return resolve(ctx, pom)
}

func resolve(ctx context.Context, pom []byte) (string, error) {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache := filepath.Join(userCache, "seenlog", "jars")
	jars := filepath.Join(cache, fmt.Sprintf("%.8x", sha256.Sum256(pom)))
	if exists(jars) {
		return jars, nil
	}

	// Maven's own repository is not safe for concurrent downloads, so one lock covers every pom.
	lock, err := lockFolder(cache)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(jars) {
		return jars, nil
	}

	work, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o600); err != nil {
		return "", err
	}
	fetched := filepath.Join(work, "jars")
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", copyDependencies,
		"-DincludeScope=runtime", "-DoutputDirectory="+fetched)
	maven.Dir = work
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch jars (needs Maven and Java 17 or newer): %w\n%s", err, output)
	}
	if err := os.Rename(fetched, jars); err != nil {
		return "", err
	}
	return jars, nil
}

// lockFolder creates a folder and holds a lock on it until the result is closed.
func lockFolder(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		folder.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return folder, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
