//go:build integration

package integration

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/seenlog/seenlog/internal/testing/recordtest"
)

// testChartLogins is a part of TestSecurity, whose broker it shares.
func (b *securedBroker) testChartLogins(t *testing.T) {
	topic := b.newTopic(t)
	const (
		withPassword = `
kafka:
  ca: {name: kafka, key: ssl.ca.pem}
  properties: {security.protocol: sasl_ssl, sasl.mechanism: SCRAM-SHA-512}
  secretProperties: {sasl.username: {name: kafka, key: sasl.username}, sasl.password: {name: kafka, key: sasl.password}}`
		withCertificate = `
kafka:
  ca: {name: kafka, key: ssl.ca.pem}
  properties: {security.protocol: ssl}
  certificate: {name: kafka, key: ssl.certificate.pem}
  key: {name: kafka, key: ssl.key.pem}`
	)
	for values, l := range map[string]login{
		withPassword:    b.userWith(t, repositoryRights(topic)...),
		withCertificate: b.certificateLogin(t, repositoryRights(topic)...),
	} {
		secrets := map[string]string{}
		for name, value := range l.settings {
			secrets["kafka/"+name] = fmt.Sprintln(value) // as from a file
		}
		spec := renderPod(t, proxyValues, values, fmt.Sprintf(`{topic: %q, kafka: {brokers: [%q]}}`, topic, l.addr))
		newLocalPod(t, spec, "api-0", secrets).start().stop()
	}
}

func TestDeployedRelayLogsInToASchemaRegistry(t *testing.T) {
	t.Parallel()
	registry := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "relay" || password != "$(hunter2)" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"schema": %q}`, `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"}]}`)
	}))
	t.Cleanup(registry.Close)
	j := newOnceJob(t, 1)
	const frame = "\x00\x00\x00\x00\x01\x02" // schema 1, and a string of one byte
	j.Write(j.from, recordtest.Events(0, frame+"a", frame+"a", frame+"b")...)
	spec := j.renderPod(fmt.Sprintf(`{extraArgs: [--id-field=id, --partitions=1], schemaRegistry: {url: %q, user: {name: registry, key: login}, ca: {name: registry, key: ca.crt}}}`, registry.URL))
	newLocalPod(t, spec, "orders-0", map[string]string{
		"registry/login":  "relay:$(hunter2)\r\n",
		"registry/ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw})),
	}).start()
	j.awaitCopies(frame + "a " + frame + "b")
}
