//go:build integration

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/seenlog/seenlog/internal/testing/expect"
)

const (
	chartDir = "../deploy/chart"

	// These are the least values of each mode.
	relayValues = `{mode: relay, image: "seenlog:static", topic: ids, kafka: {brokers: ["127.0.0.1:1"]}, relay: {from: [a], to: b, group: g}}`
	proxyValues = `{mode: proxy, image: "seenlog:static", topic: keys, kafka: {brokers: ["127.0.0.1:1"]}, proxy: {upstream: "http://127.0.0.1:1", scopeHeader: Authorization}}`
)

// deployTool runs a program that the tests of deploy/ need, and returns both of its streams.
func deployTool(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Fatalf("%v; install it as install_deploy_tools in .ci/run does, and put it on the PATH", err)
	}
	command := exec.CommandContext(t.Context(), name, args...)
	command.Env = append(command.Environ(), "KUBECONFIG="+t.TempDir()+"/none")
	output, err := command.CombinedOutput()
	return string(output), err
}

// helm runs a command with a values file for each text, of which the later override the earlier.
func helm(t *testing.T, command string, values ...string) (string, error) {
	t.Helper()
	args := append(strings.Fields(command), chartDir)
	for _, text := range values {
		args = append(args, "--values", writeUnder(t, t.TempDir(), "values.yaml", text))
	}
	return deployTool(t, "helm", args...)
}

// A kubeObject has the fields that the tests read, of any kind that the chart renders.
type kubeObject struct {
	Kind string
	Spec struct {
		Policy         string `yaml:"podManagementPolicy"`
		MaxUnavailable int    `yaml:"maxUnavailable"`
		Template       struct{ Spec podSpec }
		Update         struct {
			Rolling map[string]int `yaml:"rollingUpdate"`
		} `yaml:"updateStrategy"`
		Endpoints []struct{ Relabelings []map[string]any } `yaml:"podMetricsEndpoints"`
	}
}

type podSpec struct {
	GraceSeconds int   `yaml:"terminationGracePeriodSeconds"`
	ServiceLinks *bool `yaml:"enableServiceLinks"`
	Containers   []containerSpec
	Volumes      []struct {
		Name      string
		Projected struct {
			Sources []struct {
				Secret struct {
					Name  string
					Items []struct{ Key, Path string }
				}
			}
		}
	}
}

type containerSpec struct {
	Args []string
	Env  []struct {
		Name string
		From struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
			Field  struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Security struct {
		NonRoot  bool `yaml:"runAsNonRoot"`
		ReadOnly bool `yaml:"readOnlyRootFilesystem"`
	} `yaml:"securityContext"`
	Startup   probeSpec `yaml:"startupProbe"`
	Liveness  probeSpec `yaml:"livenessProbe"`
	Readiness probeSpec `yaml:"readinessProbe"`
}

type probeSpec struct {
	Get      struct{ Path, Port string } `yaml:"httpGet"`
	Period   int                         `yaml:"periodSeconds"`
	Failures int                         `yaml:"failureThreshold"`
}

// renderChart returns the chart's objects by their kind.
func renderChart(t *testing.T, values ...string) map[string]kubeObject {
	t.Helper()
	text, err := helm(t, "template orders", values...)
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	objects := map[string]kubeObject{}
	for documents := yaml.NewDecoder(bytes.NewBufferString(text)); ; {
		var object kubeObject
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		expect.NoError(t, err)
		objects[object.Kind] = object
	}
}

func renderPod(t *testing.T, values ...string) podSpec {
	t.Helper()
	return renderChart(t, values...)["StatefulSet"].Spec.Template.Spec
}

func TestDeployChartPassesLintWithSafeDefaults(t *testing.T) {
	t.Parallel()
	for _, values := range []string{relayValues, proxyValues} {
		if output, err := helm(t, "lint --strict", values, `podMonitor: {enabled: true}`); err != nil {
			t.Errorf("%v: %s", err, output)
		}
		objects := renderChart(t, values, `podMonitor: {enabled: true}`)
		set := objects["StatefulSet"].Spec
		pod := set.Template.Spec
		c := pod.Containers[0]
		for promise, kept := range map[string]bool{
			"one pod is evicted at a time":            objects["PodDisruptionBudget"].Spec.MaxUnavailable == 1,
			"the user is not root, nor can it write":  c.Security.NonRoot && c.Security.ReadOnly,
			"Services set no variables":               pod.ServiceLinks != nil && !*pod.ServiceLinks,
			"a replay may take a week":                c.Startup.Period*c.Startup.Failures > 7*24*3600,
			"a restore is not killed":                 c.Startup.Get.Path == "/healthz" && c.Liveness.Get.Path == "/healthz",
			"a relay's restart waits for warm shards": values != relayValues || set.Policy == "OrderedReady" && c.Readiness.Get.Path == "/readyz",
			"a deleted pod gets the new values":       maps.Equal(set.Update.Rolling, map[string]int{"partition": 0}),
			"a replaced pod is the same instance":     objects["PodMonitor"].Spec.Endpoints[0].Relabelings[0]["targetLabel"] == "instance",
			"a stop has time to finish":               pod.GraceSeconds > map[string]int{relayValues: 20, proxyValues: 60 + 60 + 30}[values],
		} {
			if !kept {
				t.Errorf("%s: it is not so that %s", c.Args[0], promise)
			}
		}
	}
	if grace := renderPod(t, proxyValues, `proxy: {upstreamTimeoutSeconds: 900}`).GraceSeconds; grace <= 900+60+30 {
		t.Errorf("a request of 900 s has a grace period of %d s", grace)
	}
}

func TestDeployChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ base, change, want string }{
		{`{}`, `{}`, "image is required; kafka.brokers is required; mode (relay or proxy) is required; topic is required"},
		{relayValues, `relay: {from: [], to: "", group: null}`, "relay.from is required; relay.group is required; relay.to is required"},
		{proxyValues, `proxy: {upstream: "", scopeHeader: ""}`, "Authorization) is required; proxy.upstream is required"},
		{relayValues, `kafka: {properties: {sasl.password: hunter2}}`, "kafka.secretProperties"},
		{relayValues, `schemaRegistry: {url: "https://me:hunter2@registry"}`, "schemaRegistry.user"},
		{relayValues, `kafka: {properties: {group.instance.id: a}}`, "all replicas one name"},
		{relayValues, `kafka: {ca: {name: tls}}`, "/kafka/ca"},
		{relayValues, `relay: {group: 1.10}`, "/relay/group"},
		{relayValues, `topic: ../ids`, "/topic"},
		{relayValues, `tll: 1h`, "tll"},
	} {
		if output, err := helm(t, "template orders", c.base, c.change); err == nil || !strings.Contains(output, c.want) || strings.Contains(output, "hunter2") {
			t.Errorf("%s: got %v and %.300q, want %q and no secret", c.change, err, output, c.want)
		}
	}
}

func TestDeployChartKeepsValuesAsText(t *testing.T) {
	t.Parallel()
	const text = "a\n- --observe # $(HOME) $$ {{ .Release.Name }} \"'\\: <é>"
	pod := renderPod(t, relayValues, fmt.Sprintf(`{relay: {group: %[1]q}, extraArgs: [%[1]q], kafka: {properties: {client.id: %[1]q, message.max.bytes: 1000000}}}`, text))
	args := expandAsKubelet(pod.Containers[0].Args)
	for _, want := range []string{"--group=" + text, text, "--property=client.id=" + text, "--property=message.max.bytes=1000000"} {
		if !slices.Contains(args, want) {
			t.Errorf("%q is not among %q", want, args)
		}
	}
}
