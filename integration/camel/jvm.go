package camel

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/seenlog/seenlog/integration/testbed"
)

//go:embed Harness.java pom.xml
var sources embed.FS

// Options shape a JVM. The zero value starts quickly and stays small.
type Options struct {
	// FullJIT runs the JVM with its usual compiler, collector and heap, for benchmarks.
	FullJIT bool
}

// A JVM holds any number of Camel's repositories. It is safe for concurrent use,
// and ends with this process, however that ends.
type JVM struct {
	dir string
	url string
	// lifeline is the harness's standard input.
	lifeline io.Closer
	kill     func()
}

// Start returns once the harness takes commands. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*JVM, error) {
	dir, err := os.MkdirTemp("", "seenlog-camel-")
	if err != nil {
		return nil, err
	}
	j := &JVM{dir: dir, kill: func() {}}
	if err := j.launch(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Camel (needs a JDK, 17 or newer): %w\n%s", err, j.Log()), j.Close())
	}
	return j, nil
}

func (j *JVM) launch(ctx context.Context, opts Options) error {
	if err := os.CopyFS(j.dir, sources); err != nil {
		return err
	}
	jars, err := testbed.Jars(ctx, filepath.Join(j.dir, "pom.xml"))
	if err != nil {
		return err
	}
	log, err := os.Create(j.logPath())
	if err != nil {
		return err
	}
	defer log.Close()

	args := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dsun.net.httpserver.nodelay=true", "-XX:-UsePerfData"}
	if !opts.FullJIT {
		args = append(args, "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	java := exec.Command("java", append(args, "-cp", filepath.Join(jars, "*"), filepath.Join(j.dir, "Harness.java"))...)
	java.Stderr = log
	if j.lifeline, err = java.StdinPipe(); err != nil {
		return err
	}
	output, err := java.StdoutPipe()
	if err != nil {
		return err
	}
	if err := java.Start(); err != nil {
		return err
	}
	j.kill = sync.OnceFunc(func() {
		_ = java.Process.Kill() // it may have ended already
		_ = java.Wait()         // being killed is the usual end
	})

	defer context.AfterFunc(ctx, j.kill)()
	var port int
	if _, err := fmt.Fscanln(output, &port); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("read the harness's port: %w", err))
	}
	j.url = fmt.Sprintf("http://127.0.0.1:%d/", port)
	return nil
}

// Close kills the JVM, as a crash would, and waits until it is gone. It may be called again.
func (j *JVM) Close() error {
	j.kill()
	return os.RemoveAll(j.dir)
}

// Log returns what the JVM has logged: warnings and errors.
func (j *JVM) Log() string {
	log, err := os.ReadFile(j.logPath())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (j *JVM) logPath() string { return filepath.Join(j.dir, "camel.log") }

// request holds fields of Request in Harness.java.
type request map[string]any

func call[T any](ctx context.Context, j *JVM, command string, fields request) (answer T, err error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return answer, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, j.url+command, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	// The server drops idle connections when it likes, and a command cannot be sent twice.
	post.Close = true
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return answer, fmt.Errorf("camel %s: %w", command, err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return answer, fmt.Errorf("camel %s: %w", command, err)
	}
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("camel %s: %s", command, body)
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
