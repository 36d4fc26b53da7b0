package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

var httpClient = &http.Client{Timeout: 30 * time.Second, Transport: new(http.Transport)}

// An Etcd is one etcd server behind a [Cluster].
type Etcd struct {
	URL     string
	peerURL string
	dir     string
	process *Process
}

func startEtcd(t TB) *Etcd {
	t.Helper()
	e := &Etcd{URL: "http://" + FreeAddress(t), peerURL: "http://" + FreeAddress(t), dir: TempDir(t)}
	t.Cleanup(func() {
		if e.process != nil {
			e.process.Kill()
		}
	})
	e.start(t)
	return e
}

func (e *Etcd) data() string { return filepath.Join(e.dir, "data") }

func (e *Etcd) start(t TB) {
	t.Helper()
	e.process = startProcess(t, exec.Command(Tool(t, "etcd"),
		"--data-dir="+e.data(), "--unsafe-no-fsync",
		"--listen-client-urls="+e.URL, "--advertise-client-urls="+e.URL,
		"--listen-peer-urls="+e.peerURL, "--initial-advertise-peer-urls="+e.peerURL,
		"--initial-cluster=default="+e.peerURL,
		"--heartbeat-interval=50", "--election-timeout=250",
	), e.dir)
	e.process.WaitUntil(t, "etcd to start", func() bool {
		_, err := e.call("range", etcdRequest{Key: scratchKey})
		return err == nil
	})
}

// Revision returns the newest revision, which is the newest resourceVersion.
func (e *Etcd) Revision(t TB) int64 {
	t.Helper()
	revision, err := e.call("range", etcdRequest{Key: scratchKey})
	must(t, err)
	return revision
}

// AdvanceTo writes outside Kubernetes' keys until the revision is at least revision.
func (e *Etcd) AdvanceTo(t TB, revision int64) {
	t.Helper()
	for now := e.Revision(t); now < revision; {
		var err error
		now, err = e.call("put", etcdRequest{Key: scratchKey})
		must(t, err)
	}
}

// Compact drops all history, so that a watch from any version seen so far gets a 410.
func (e *Etcd) Compact(t TB) {
	t.Helper()
	// A watch from version v starts at revision v+1, which must be gone too.
	revision := e.Revision(t) + 2
	e.AdvanceTo(t, revision)
	e.CompactAt(t, revision)
}

// CompactAt drops the history before revision.
func (e *Etcd) CompactAt(t TB, revision int64) {
	t.Helper()
	_, err := e.call("compaction", etcdRequest{Revision: revision, Physical: true})
	if err != nil && !containsAll(err.Error(), []string{"has been compacted"}) {
		t.Fatalf("compact etcd: %v", err)
	}
}

// Wipe restarts etcd empty. Use it on the etcd of [ClusterOptions.SeparateEventsEtcd].
func (e *Etcd) Wipe(t TB) {
	t.Helper()
	e.Restore(t, "")
}

// Snapshot copies etcd's data, and returns the folder to pass to Restore.
func (e *Etcd) Snapshot(t TB) string {
	t.Helper()
	dir := TempDir(t)
	e.process.Freeze()
	defer e.process.Thaw()
	must(t, os.CopyFS(dir, os.DirFS(e.data())))
	return dir
}

// Restore restarts etcd from a snapshot, at the snapshot's revision.
func (e *Etcd) Restore(t TB, snapshot string) {
	t.Helper()
	e.process.Kill()
	must(t, os.RemoveAll(e.data()))
	must(t, os.Mkdir(e.data(), 0o700))
	if snapshot != "" {
		must(t, os.CopyFS(e.data(), os.DirFS(snapshot)))
	}
	e.start(t)
}

var scratchKey = []byte("/rig/scratch")

type etcdRequest struct {
	Key      []byte `json:"key,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	Physical bool   `json:"physical,omitempty"`
}

// call uses etcd's JSON gateway, and returns the revision in the answer.
func (e *Etcd) call(method string, request etcdRequest) (int64, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return 0, err
	}
	body, err = readOK(httpClient.Post(e.URL+"/v3/kv/"+method, "application/json", bytes.NewReader(body)))
	if err != nil {
		return 0, err
	}
	var answer struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err = json.Unmarshal(body, &answer)
	return answer.Header.Revision, err
}

// readOK returns the body of a 200 response.
func readOK(resp *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", resp.Request.URL, resp.Status, body)
	}
	return body, err
}
