package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/internal/spool/replica"
	"event-exporter/internal/testutil/rig"
)

const roster = "event-exporter-checkpoint-peers"

// launchPeer starts a replica that copies the spool, and returns its folder.
func (s *scene) launchPeer(ip string) (dir string) {
	s.t.Helper()
	dir = rig.TempDir(s.t)
	s.elect()
	s.top["spool"] = fmt.Sprintf("{dir: %q, replication: {port: 0}}", dir)
	s.env = []string{"POD_IP=" + ip}
	s.launch()
	return dir
}

// published returns all that a reader of the roster learns about its one entry.
func (s *scene) published() (key, address string) {
	s.t.Helper()
	rig.Eventually(s.t, "an entry in the roster", func() bool {
		peers, err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).Get(s.t.Context(), roster, metav1.GetOptions{})
		for key, address = range peers.Data {
			_, address, _ = strings.Cut(address, `"address":"`)
			address, _, _ = strings.Cut(address, `"`)
		}
		return err == nil && len(peers.Data) == 1
	})
	return key, address
}

func (s *scene) publish(key string, address netip.AddrPort) {
	s.t.Helper()
	entry := fmt.Sprintf(`{"identity": "mock", "address": "%s", "renewed": "%s"}`, address, time.Now().Format(time.RFC3339))
	patch := fmt.Appendf(nil, `{"data": {%q: %q}}`, key, entry)
	if _, err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).Patch(s.t.Context(), roster, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		s.t.Fatal(err)
	}
}

func newPeerNetwork(t *testing.T) replica.Network {
	t.Helper()
	network, err := replica.NewNetwork(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	return network
}

// fetch returns the body of the answer, whatever its status.
func fetch(t *testing.T, transport http.RoundTripper, url string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return ""
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return string(body)
}

// firstSegment waits until a folder has a segment.
func firstSegment(t *testing.T, dir string) (path string) {
	t.Helper()
	rig.Eventually(t, "a segment", func() bool {
		paths, _ := filepath.Glob(dir + "/*.spool")
		if len(paths) > 0 {
			path = paths[0]
		}
		return path != ""
	})
	return path
}

func TestReplicasCopyTheSpoolOverIPv6(t *testing.T) {
	s := stable(t)
	s.launchPeer("::1")
	s.exporter.WaitLog(t, "exporting")
	s.emit(10)
	dir := s.launchPeer("::1")
	rig.Eventually(t, "the standby to have the Events", func() bool {
		records, _ := rig.ParseRecords(strings.NewReader(rig.Run(t, "history", "--from", dir, "-o", "json").Stdout))
		return len(rig.Judge(s.owed, records).Lost) == 0
	})
}

func TestAClientWithoutAPublishedKeyGetsNoByte(t *testing.T) {
	s := stable(t)
	dir := s.launchPeer("127.0.0.1")
	s.emit(10)
	key, address := s.published()
	number := strings.TrimSuffix(filepath.Base(firstSegment(t, dir)), ".spool")
	paths := []string{address + "/state", address + "/segments/" + number + "?from=0&to=23"}

	// Anyone sees the replica's certificate in a handshake, but has another private key.
	other := httptest.NewUnstartedServer(nil)
	other.StartTLS()
	defer other.Close()
	borrowed := tls.Certificate{PrivateKey: other.TLS.Certificates[0].PrivateKey}
	anonymous := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(c tls.ConnectionState) error { //nolint:gosec // a stranger trusts anything
		borrowed.Certificate = [][]byte{c.PeerCertificates[0].Raw}
		return nil
	}}
	borrower := anonymous.Clone()
	borrower.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &borrowed, nil }
	stranger := newPeerNetwork(t)
	for name, transport := range map[string]http.RoundTripper{
		"no certificate": &http.Transport{TLSClientConfig: anonymous}, "the replica's certificate": &http.Transport{TLSClientConfig: borrower},
		"a key of its own": stranger.Transport(key),
	} {
		for _, path := range paths {
			if got := fetch(t, transport, "https://"+path); got != "" {
				t.Errorf("with %s, %s gives %q", name, path, got)
			}
		}
	}

	s.publish(stranger.Key(), netip.MustParseAddrPort(other.Listener.Addr().String()))
	s.exporter.WaitUntil(t, "the published key to get the segment", func() bool {
		return fetch(t, stranger.Transport(key), "https://"+paths[1]) == "event-exporter spool 3\n"
	})
}

// endless writes the same bytes until the reader hangs up, and adds how many it wrote to sent.
func endless(w io.Writer, part []byte, sent *atomic.Int64) {
	for n, err := w.Write(part); err == nil; n, err = w.Write(part) {
		sent.Add(int64(n))
	}
}

func TestAStandbyTakesNothingFromAnImpostorAndLittleFromABrokenPeer(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("../../internal/spool/testdata/version-3/*")
	segment, err := os.ReadFile(fixtures[0])
	if err != nil {
		t.Fatal(err)
	}
	const headerBytes = len("event-exporter spool 3\n")
	index := func(size int) string {
		return fmt.Sprintf(`{"role": "leading", "segments": [{"number": 100000000000, "size": %d}]}`, size)
	}
	for name, c := range map[string]struct {
		isImpostor bool
		// A state or a segment goes on with its tail for ever.
		state, stateTail     string
		segment, segmentTail []byte
		wantLog              string
		wantBytes            int
	}{
		"an impostor":        {isImpostor: true, state: index(len(segment)), segment: segment, wantLog: "does not have the published key"},
		"an endless index":   {state: `{"segments": [`, stateTail: `{"number": 100000000000, "size": 1},`, wantLog: "list of segments"},
		"a huge segment":     {state: index(1 << 40), wantLog: "malformed"},
		"a damaged segment":  {state: index(1 << 20), segment: segment[:headerBytes], segmentTail: []byte("noise"), wantLog: "damaged", wantBytes: headerBytes},
		"an endless segment": {state: index(len(segment)), segment: segment, segmentTail: segment[headerBytes:], wantLog: "has a copy", wantBytes: len(segment)},
	} {
		t.Run(name, func(t *testing.T) {
			s := stable(t)
			s.launchPeer("127.0.0.1")
			s.exporter.WaitLog(t, "exporting")
			var sent, requests atomic.Int64
			mock := newPeerNetwork(t)
			address, err := mock.Listen(t.Context(), func(_ string, w http.ResponseWriter, r *http.Request) {
				start, tail := []byte(c.state), []byte(c.stateTail)
				if requests.Add(1); r.URL.Path != "/state" {
					var from int
					_, _ = fmt.Sscan(r.FormValue("from"), &from)
					start, tail = c.segment[from:], c.segmentTail
				}
				if _, _ = w.Write(start); len(tail) > 0 {
					endless(w, tail, &sent)
				}
			})
			if err != nil {
				t.Fatal(err)
			}
			s.published()
			if c.isImpostor {
				mock = newPeerNetwork(t)
			}
			s.publish(mock.Key(), address)
			dir := s.launchPeer("127.0.0.1")
			s.exporter.WaitLog(t, c.wantLog)

			taken, _ := os.ReadFile(filepath.Join(dir, "100000000000.spool"))
			if len(taken) != c.wantBytes || (requests.Load() == 0) != c.isImpostor || sent.Load() > requests.Load()*32*mebibyte {
				t.Errorf("the standby took %d bytes; %d requests read %d bytes of an endless answer", len(taken), requests.Load(), sent.Load())
			}
			if peak := s.exporter.PeakRSS(t); peak > 128*mebibyte {
				t.Errorf("the standby took %d MiB", peak/mebibyte)
			}
			s.emit(1)
			s.delivered()
		})
	}
}
