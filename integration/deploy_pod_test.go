//go:build integration

package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/seenlog/seenlog/integration/testbed"
	"github.com/seenlog/seenlog/internal/testing/expect"
)

var kubeletReference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

// expandAsKubelet takes $$ for $, and replaces each reference to a variable.
func expandAsKubelet(args []string) (expanded []string) {
	for _, arg := range args {
		expanded = append(expanded, kubeletReference.ReplaceAllStringFunc(arg, func(found string) string {
			if found == "$$" {
				return "$"
			}
			return "the value of a variable"
		}))
	}
	return expanded
}

func writeUnder(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A localPod runs a rendered container as a process, with nothing in its environment but the container's variables.
// Its mounts are in a folder of its own, and its ports on loopback.
type localPod struct {
	t       *testing.T
	spec    podSpec
	argv    []string
	root    string
	addrs   map[string]string // by the port's name
	process *testbed.Process
}

// newLocalPod takes the secrets by NAME/KEY.
func newLocalPod(t *testing.T, spec podSpec, name string, secrets map[string]string) *localPod {
	t.Helper()
	p := &localPod{t: t, spec: spec, argv: []string{"env", "-i"}, root: t.TempDir(), addrs: map[string]string{}}
	secret := func(name, key string) string {
		value, exists := secrets[name+"/"+key]
		if !exists {
			t.Fatalf("there is no secret %s/%s", name, key)
		}
		return value
	}
	container := spec.Containers[0]
	for _, variable := range container.Env {
		value := name
		if variable.From.Field.Path != "metadata.name" {
			value = secret(variable.From.Secret.Name, variable.From.Secret.Key)
		}
		p.argv = append(p.argv, variable.Name+"="+value)
	}
	var moves []string
	for _, mount := range container.Mounts {
		moves = append(moves, "="+mount.Path+"/", "="+p.root+mount.Path+"/")
		for _, volume := range spec.Volumes {
			if volume.Name != mount.Name {
				continue
			}
			for _, source := range volume.Projected.Sources {
				item := source.Secret.Items[0]
				writeUnder(t, p.root+mount.Path, item.Path, secret(source.Secret.Name, item.Key))
			}
		}
	}
	for _, port := range container.Ports {
		addr, err := testbed.FreeAddr()
		expect.NoError(t, err)
		p.addrs[port.Name] = addr
		moves = append(moves, fmt.Sprint("=:", port.Number), "="+addr)
	}
	binary, err := suite.static()
	expect.NoError(t, err)
	p.argv = append(p.argv, binary)
	for _, arg := range expandAsKubelet(container.Args) {
		arg = strings.NewReplacer(moves...).Replace(arg)
		if strings.Contains(arg, "=:") || strings.HasPrefix(arg, "--state-dir=") && !strings.Contains(arg, p.root) {
			t.Fatalf("%s names a port or a folder that the container does not have", arg)
		}
		p.argv = append(p.argv, arg)
	}
	return p
}

// start returns once the probes pass. The liveness probe must pass from the start-up probe's first success on.
func (p *localPod) start() *localPod {
	p.t.Helper()
	process, err := testbed.StartProcess(filepath.Join(p.root, "log"), p.argv...)
	expect.NoError(p.t, err)
	p.process = process
	p.t.Cleanup(func() { expect.NoError(p.t, process.Kill()) })
	container := p.spec.Containers[0]
	expect.Eventually(p.t, "the start-up probe", func() bool { return p.passes(container.Startup) })
	expect.Eventually(p.t, "the readiness probe", func() bool {
		if !p.passes(container.Liveness) {
			p.t.Fatalf("the liveness probe failed:\n%s", process.Log())
		}
		return p.passes(container.Readiness)
	})
	return p
}

func (p *localPod) passes(probe probeSpec) bool {
	p.t.Helper()
	expect.NoError(p.t, p.process.Alive())
	status, _ := p.get(probe.Get.Port, probe.Get.Path)
	return status == http.StatusOK
}

// get returns the status 0 if there is no answer.
func (p *localPod) get(port, path string) (status int, body string) {
	response, err := (&http.Client{Timeout: expect.Patience}).Get("http://" + p.addrs[port] + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

func (p *localPod) metrics() string {
	_, text := p.get("monitor", "/metrics")
	return text
}

// stop wants a clean exit within the grace period.
func (p *localPod) stop() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Duration(p.spec.GraceSeconds)*time.Second)
	defer cancel()
	if code, err := p.process.Terminate(ctx); code != 0 || err != nil {
		p.t.Fatalf("got exit code %d and %v:\n%s", code, err, p.process.Log())
	}
}
