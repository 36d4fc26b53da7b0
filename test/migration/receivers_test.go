package migration

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

const token = "made-up-token"

// A delivery is one payload, and where it went.
type delivery struct {
	To string `json:"to"`
	// With is what came beside the payload: headers, labels, a key.
	With map[string]string `json:"with,omitempty"`
	Body any               `json:"body"`
}

// receivers stand in for all that one exporter sends to.
type receivers struct {
	t     *testing.T
	env   []string
	dir   string
	kafka *servers.Kafka
	topic string

	mu  sync.Mutex
	got []delivery
}

func startReceivers(t *testing.T, config string) *receivers {
	r := &receivers{t: t, dir: rig.TempDir(t)}
	web := httptest.NewServer(r)
	t.Cleanup(web.Close)
	syslog, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syslog.Close() })
	go r.serveSyslog(syslog)
	r.env = []string{"SINK_URL=" + web.URL, "OUT_DIR=" + r.dir, "SYSLOG_ADDRESS=" + syslog.Addr().String(), "TOKEN=" + token, "CLUSTER=staging"}
	if strings.Contains(config, "kafka:") {
		r.kafka = servers.StartKafka(t, servers.KafkaOptions{})
		r.topic = r.kafka.Topic(t, 3)
		r.env = append(r.env, "KAFKA_BROKER="+r.kafka.Brokers[0], "KAFKA_TOPIC="+r.topic)
	}
	return r
}

func (r *receivers) decode(data []byte, into any) {
	if err := json.Unmarshal(data, into); err != nil {
		r.t.Errorf("%v: %s", err, data)
	}
}

func (r *receivers) delivery(to string, with map[string]string, body []byte) delivery {
	d := delivery{To: to, With: with}
	r.decode(body, &d.Body)
	return d
}

func (r *receivers) add(to string, with map[string]string, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.got = append(r.got, r.delivery(to, with, body))
}

// all returns what has come so far, here and on the exporter's standard output.
func (r *receivers) all(exporter *rig.Process) []delivery {
	r.mu.Lock()
	all := append([]delivery(nil), r.got...)
	r.mu.Unlock()
	streams := map[string]string{"stdout": exporter.Stdout()}
	files, _ := filepath.Glob(filepath.Join(r.dir, "*"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		streams["file "+filepath.Base(file)] = string(data)
	}
	for to, text := range streams {
		for line := range strings.Lines(text) {
			if strings.HasSuffix(line, "\n") {
				all = append(all, r.delivery(to, nil, []byte(line)))
			}
		}
	}
	if r.kafka != nil {
		for _, message := range r.kafka.Messages(r.t, r.topic) {
			all = append(all, r.delivery("kafka", map[string]string{"key": string(message.Key)}, message.Value))
		}
	}
	return all
}

// syslogLine takes the tag and the payload from either header.
var syslogLine = regexp.MustCompile(`^<\d+>(?:1 )?\S+ \S+ ([\w-]+)[^{]*(.*)$`)

func (r *receivers) serveSyslog(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if parts := syslogLine.FindSubmatch(lines.Bytes()); parts != nil {
					r.add("syslog", map[string]string{"tag": string(parts[1])}, parts[2])
				}
			}
		}()
	}
}

func (r *receivers) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var reader io.Reader = req.Body
	if req.Header.Get("Content-Encoding") == "gzip" {
		reader, _ = gzip.NewReader(reader)
	}
	body, _ := io.ReadAll(reader)
	headers := func(more ...string) map[string]string {
		with := map[string]string{}
		for name := range req.Header {
			if name == "Authorization" || (strings.HasPrefix(name, "X-") && !strings.HasPrefix(name, "X-Elastic")) {
				with[name] = req.Header.Get(name)
			}
		}
		// The name of a scheme has no case.
		if scheme, credentials, ok := strings.Cut(with["Authorization"], " "); ok {
			with["Authorization"] = strings.ToLower(scheme) + " " + credentials
		}
		for i := 0; i < len(more); i += 2 {
			with[more[i]] = more[i+1]
		}
		return with
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Elastic-Product", "Elasticsearch")
	switch index, id, isDocument := strings.Cut(req.URL.Path[1:], "/_doc"); {
	case req.Method == http.MethodGet:
		_, _ = io.WriteString(w, `{"version": {"number": "7.17.0", "build_flavor": "default", "distribution": "opensearch"}, "tagline": "You Know, for Search"}`)
	case isDocument:
		r.add("index "+index, headers("_id", strings.TrimPrefix(id, "/")), body)
		_, _ = io.WriteString(w, "{}")
	case index == "_bulk":
		r.serveBulk(w, body, headers)
	case strings.HasPrefix(index, "loki/"):
		r.serveLoki(body, headers)
	default:
		r.add(req.Method+" "+req.URL.RequestURI(), headers("Content-Type", req.Header.Get("Content-Type")), body)
	}
}

func (r *receivers) serveBulk(w io.Writer, body []byte, headers func(...string) map[string]string) {
	var results []string
	for lines := bytes.Split(bytes.TrimSpace(body), []byte("\n")); len(lines) > 1; lines = lines[2:] {
		var action map[string]struct {
			Index string `json:"_index"`
			ID    string `json:"_id"`
		}
		r.decode(lines[0], &action)
		for verb, target := range action {
			r.add("index "+target.Index, headers("_id", target.ID), lines[1])
			results = append(results, fmt.Sprintf(`{%q: {"status": 201}}`, verb))
		}
	}
	_, _ = fmt.Fprintf(w, `{"errors": false, "items": [%s]}`, strings.Join(results, ","))
}

func (r *receivers) serveLoki(body []byte, headers func(...string) map[string]string) {
	var push struct {
		Streams []struct {
			Stream map[string]string
			Values [][2]string
		}
	}
	r.decode(body, &push)
	for _, stream := range push.Streams {
		for _, entry := range stream.Values {
			r.add("loki", headers("labels", fmt.Sprint(stream.Stream)), []byte(entry[1]))
		}
	}
}
