package stores

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

func TestStoppedSinkHoldsNoOtherBackAndCatchesUp(t *testing.T) {
	t.Parallel()
	s, index, hook := newScene(t), newIndex(), rig.StartReceiver(t)
	kafka := servers.StartKafka(t, servers.KafkaOptions{Durable: true})
	topic, searchFront, hookFront := kafka.Topic(t, 3), servers.StartFront(t, openSearch().URL), servers.StartFront(t, hook.URL)
	s.access.Proxy = cluster().StartProxy(t)
	// Each outage is longer than these queues.
	exporter := s.start(fmt.Sprintf(`sinks:
  stream: {queueBytes: 256Ki, kafka: {brokers: %s, topic: %s}}
  search: {queueBytes: 256Ki, opensearch: {addresses: [%q], index: %s}}
  hook: {queueBytes: 256Ki, webhook: {url: %q, format: ndjson}}`, kafka.List(), topic, searchFront.URL, index, hookFront.URL))
	stores := map[string]struct {
		server interface {
			Start(rig.TB)
			Stop()
		}
		wait func()
	}{
		"stream": {kafka, func() { s.waitForTopic(exporter, kafka, topic) }},
		"search": {searchFront, func() { s.waitForIndex(exporter, index) }},
		"hook":   {hookFront, func() { hook.WaitFor(t, s.want) }},
	}
	s.emit(10)
	for _, store := range stores {
		store.wait()
	}
	rig.Eventually(t, "a watch", func() bool { return len(s.access.Proxy.Requests(rig.Is("watch", "events"))) > 0 })
	if watches := s.access.Proxy.Requests(rig.Is("watch", "events")); len(watches) != 1 {
		t.Errorf("three healthy sinks made %d watches", len(watches))
	}

	for name, stopped := range stores {
		s.nextError(exporter, name, func() {
			stopped.server.Stop()
			s.recur(s.emit(300)[:50])
		})
		for other, store := range stores {
			if other != name {
				store.wait()
			}
		}
		stopped.server.Start(t)
		stopped.wait()
	}
	rig.Judge(s.want, hook.Records()).WantNoLoss(t)
}

func TestMisconfiguredSinkNamesTheCauseAndLosesNothing(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-pa$sword", "wrong-pa$sword"
	s, dir := newScene(t), t.TempDir()
	certificate, stranger := servers.NewCertificate(t), servers.NewCertificate(t)
	kafka := servers.StartKafka(t, servers.KafkaOptions{Certificate: certificate, Password: right})
	downKafka, downSearch := servers.StartKafka(t, servers.KafkaOptions{}), servers.StartFront(t, openSearch().URL)
	downKafka.Stop()
	downSearch.Stop()
	search, index := startGuard(t, certificate, right), newIndex()
	passwordTopic, certificateTopic := kafka.Topic(t, 1), kafka.Topic(t, 1)

	trust := func(c *servers.Certificate) string {
		pem, err := os.ReadFile(c.CertFile)
		if err != nil {
			t.Fatal(err)
		}
		return rig.WriteFile(t, dir, "ca.crt", string(pem))
	}
	config := strings.NewReplacer(
		"KAFKA", kafka.List(), "SEARCH", search, "INDEX", index, "RIGHT", right, "USER", "mechanism: scram-sha-512, username: exporter",
		"TRUSTED", certificate.CertFile, "CA_FILE", trust(stranger), "PASSWORD_FILE", rig.WriteFile(t, dir, "password", wrong),
	).Replace(fmt.Sprintf(`sinks:
  kafka-password: {kafka: {brokers: KAFKA, topic: '${PASSWORD_TOPIC}', tls: {caFile: TRUSTED}, sasl: {USER, passwordFile: PASSWORD_FILE}}}
  kafka-topic: {kafka: {brokers: KAFKA, topic: absent, tls: {caFile: TRUSTED}, sasl: {USER, password: RIGHT}}}
  kafka-certificate: {kafka: {brokers: KAFKA, topic: '${CERTIFICATE_TOPIC}', tls: {caFile: CA_FILE}, sasl: {USER, password: RIGHT}}}
  kafka-port: {kafka: {brokers: %s, topic: late, createTopic: {enabled: true}}}
  search-password: {opensearch: {addresses: SEARCH, index: INDEX-password, tls: {caFile: TRUSTED}, username: u, passwordFile: PASSWORD_FILE}}
  search-certificate: {opensearch: {addresses: SEARCH, index: INDEX-certificate, tls: {caFile: CA_FILE}, username: u, password: RIGHT}}
  search-port: {opensearch: {addresses: %s, index: INDEX-port}}`, downKafka.List(), downSearch.URL))
	start := func() *rig.Exporter {
		return s.start(config, "PASSWORD_TOPIC="+passwordTopic, "CERTIFICATE_TOPIC="+certificateTopic)
	}
	exporter := start()
	s.emit(20)
	for sink, cause := range map[string]string{
		"kafka-password": "SASL authentication failed", "kafka-topic": "does not exist",
		"kafka-certificate": "certificate signed by unknown authority", "kafka-port": "connection refused",
		"search-password": "401 Unauthorized", "search-certificate": "certificate signed by unknown authority", "search-port": "connection refused",
	} {
		exporter.WaitLog(t, sink, cause)
	}

	rig.WriteFile(t, dir, "password", right)
	if err := kafka.Fake.CreateTopic("absent", 1, nil); err != nil {
		t.Fatal(err)
	}
	downKafka.Start(t)
	downSearch.Start(t)
	s.waitForTopic(exporter, kafka, passwordTopic)
	s.waitForTopic(exporter, kafka, "absent")
	s.waitForTopic(exporter, downKafka, "late")
	s.waitForIndex(exporter, index+"-password")
	s.waitForIndex(exporter, index+"-port")
	if _, err := exporter.Get("/healthz"); err != nil || strings.Contains(exporter.Logs(), "pa$sword") {
		t.Errorf("the exporter is unhealthy (%v), or has logged a password", err)
	}

	// The authorities are read at the start.
	exporter.Stop(t)
	trust(certificate)
	exporter = start()
	s.waitForTopic(exporter, kafka, certificateTopic)
	s.waitForIndex(exporter, index+"-certificate")
}

// startGuard puts TLS and a password before OpenSearch, which runs without its security plugin.
func startGuard(t *testing.T, certificate *servers.Certificate, password string) (url string) {
	t.Helper()
	forward := servers.Forward(t, openSearch().URL)
	guard := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			http.Error(w, "wrong password "+given, http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	guard.Config.ErrorLog = log.New(io.Discard, "", 0) // of the handshakes that are meant to fail
	guard.TLS = certificate.ServerConfig(false)
	guard.StartTLS()
	t.Cleanup(guard.Close)
	return guard.URL
}
