// Package servers starts the stores that tests and benchmarks write to, and reads them back.
//
// OpenSearch is the real server. Kafka is kfake, read by franz-go, which shares no
// code with the sink's client. Each listens on 127.0.0.1 and stops when its TB ends.
package servers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"event-exporter/internal/testutil/rig"
)

const nobody = 65534

// OpenSearch is a cluster of one node, without the security plugin.
type OpenSearch struct {
	URL string

	owner   rig.TB
	command func() *exec.Cmd
	process *rig.Process
	// front stands in for the process of a server that is not ours to stop.
	front *Front
}

// OpenSearchOptions shape the server.
type OpenSearchOptions struct {
	// Optimize runs the JVM as in production, for benchmarks. It doubles the time to start.
	Optimize bool
}

// StartOpenSearch starts a server and waits until it is ready. If TEST_ELASTICSEARCH_URL
// is set, it uses that server, with the credentials in the URL.
func StartOpenSearch(t rig.TB, opts OpenSearchOptions) *OpenSearch {
	t.Helper()
	if external := os.Getenv("TEST_ELASTICSEARCH_URL"); external != "" {
		front := StartFront(t, external)
		return &OpenSearch{URL: front.URL, front: front}
	}
	script, err := filepath.EvalSymlinks(rig.Tool(t, "opensearch"))
	must(t, err)
	home, dir, address := filepath.Dir(filepath.Dir(script)), rig.TempDir(t), rig.FreeAddress(t)
	configure(t, home, dir, address, opts)
	s := &OpenSearch{URL: "http://" + address, owner: t, command: func() *exec.Cmd {
		cmd := exec.Command(script)
		cmd.Dir = dir
		cmd.Env = []string{
			"PATH=" + os.Getenv("PATH"), "OPENSEARCH_JAVA_HOME=" + javaHome(home),
			"OPENSEARCH_PATH_CONF=" + filepath.Join(dir, "config"), "OPENSEARCH_TMPDIR=" + dir,
			"_JAVA_OPTIONS=-XX:-UsePerfData", // or every JVM writes to /tmp
		}
		if os.Getuid() == 0 { // OpenSearch refuses to run as root.
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}}
	s.Start(t)
	return s
}

// replacedJVMOptions size the heap, choose the collector, or write into the installation.
var replacedJVMOptions = regexp.MustCompile(`(?m)^.*(-Xm[sx]|G1|InitiatingHeap|HeapDump|logs/).*$`)

func configure(t rig.TB, home, dir, address string, opts OpenSearchOptions) {
	t.Helper()
	// The conda package leaves out this empty folder, which the server needs and may lack the right to create.
	must(t, os.MkdirAll(filepath.Join(home, "plugins"), 0o755))
	config := filepath.Join(dir, "config")
	must(t, os.CopyFS(config, os.DirFS(filepath.Join(home, "config"))))
	stock, err := os.ReadFile(filepath.Join(config, "jvm.options"))
	must(t, err)
	jvm := "\n-Xms512m\n-Xmx512m\n-XX:+UseSerialGC\n-XX:TieredStopAtLevel=1\n"
	if opts.Optimize {
		jvm = "\n-Xms1g\n-Xmx1g\n-XX:+UseG1GC\n"
	}
	rig.WriteFile(t, config, "jvm.options", replacedJVMOptions.ReplaceAllString(string(stock), "")+jvm)
	_, port, _ := net.SplitHostPort(address)
	_, transportPort, _ := net.SplitHostPort(rig.FreeAddress(t))
	rig.WriteFile(t, config, "opensearch.yml", fmt.Sprintf(`
discovery.type: single-node
network.host: 127.0.0.1
http.port: %s
transport.port: %s
path.data: %[3]s/data
path.logs: %[3]s/logs
cluster.routing.allocation.disk.threshold_enabled: false
`, port, transportPort, dir))
	if os.Getuid() == 0 {
		must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, nobody, nobody) }))
	}
}

// javaHome finds the JDK of a conda environment. If it is empty, OpenSearch uses its own.
func javaHome(home string) string {
	conda := filepath.Join(home, "..", "..", "lib", "jvm")
	if _, err := os.Stat(filepath.Join(conda, "bin", "java")); err == nil {
		return conda
	}
	return os.Getenv("JAVA_HOME")
}

// Start starts a stopped server on its old data, and waits until its shards are ready.
func (s *OpenSearch) Start(t rig.TB) {
	t.Helper()
	if s.front != nil {
		s.front.Start(t)
		return
	}
	s.process = rig.StartProcess(s.owner, s.command())
	rig.Within(t, 3*rig.Patience, "OpenSearch to start", func() bool {
		if s.process.Exited() {
			t.Fatalf("OpenSearch ended. If run by root, it must be installed where any user can read it.\n%s%s", s.process.Stdout(), s.process.Logs())
		}
		status, _, _ := s.try(http.MethodGet, "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=1s", "")
		return status == http.StatusOK
	})
}

// Stop is kill -9. A server from the environment only becomes unreachable.
func (s *OpenSearch) Stop() {
	if s.front != nil {
		s.front.Stop()
		return
	}
	s.process.Kill()
}

var httpClient = &http.Client{Timeout: rig.Patience}

func (s *OpenSearch) try(method, path, body string) (int, []byte, error) {
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Do makes a request, and fails t unless it succeeds.
func (s *OpenSearch) Do(t rig.TB, method, path, body string) []byte {
	t.Helper()
	status, answer, err := s.try(method, path, body)
	if err != nil || status/100 != 2 {
		t.Fatalf("%s %s: %d %s %v", method, path, status, answer, err)
	}
	return answer
}

// Count returns how many documents in the indices match a query in JSON, or all if it is
// empty. It sees every write so far. An index that is missing or still starting has none.
func (s *OpenSearch) Count(t rig.TB, index, query string) int {
	t.Helper()
	if query != "" {
		query = `{"query":` + query + `}`
	}
	_, _, _ = s.try(http.MethodPost, "/"+index+"/_refresh", "") // the count reports what is wrong
	status, answer, err := s.try(http.MethodPost, "/"+index+"/_count", query)
	if status == http.StatusNotFound || status == http.StatusServiceUnavailable {
		return 0
	}
	var result struct{ Count int }
	if err != nil || status != http.StatusOK || json.Unmarshal(answer, &result) != nil {
		t.Fatalf("count in %s: %d %s %v", index, status, answer, err)
	}
	return result.Count
}

// Records returns every document in the indices, in no order.
func (s *OpenSearch) Records(t rig.TB, index string) []rig.Record {
	t.Helper()
	s.Do(t, http.MethodPost, "/"+index+"/_refresh", "")
	var sources bytes.Buffer
	for answer := s.Do(t, http.MethodPost, "/"+index+"/_search?scroll=1m", `{"size":5000,"sort":"_doc"}`); ; {
		var page struct {
			ScrollID string `json:"_scroll_id"`
			Hits     struct {
				Hits []struct {
					Source json.RawMessage `json:"_source"`
				}
			}
		}
		must(t, json.Unmarshal(answer, &page))
		if len(page.Hits.Hits) == 0 {
			break
		}
		for _, hit := range page.Hits.Hits {
			sources.Write(hit.Source)
		}
		answer = s.Do(t, http.MethodPost, "/_search/scroll", fmt.Sprintf(`{"scroll":"1m","scroll_id":%q}`, page.ScrollID))
	}
	records, err := rig.ParseRecords(&sources)
	must(t, err)
	return records
}

func must(t rig.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("servers: %v", err)
	}
}
