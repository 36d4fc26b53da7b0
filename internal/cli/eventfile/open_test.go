package eventfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/event"
)

// describe reads a File, and names each Event by its object, reason and count.
func describe(t *testing.T, f File) (string, Summary) {
	t.Helper()
	var events []string
	summary, err := f.Read(t.Context(), func(r *event.Record) error {
		events = append(events, fmt.Sprintf("%s/%s %s %d", r.Namespace, r.InvolvedObject.Name, r.Reason, r.Count))
		return nil
	})
	if err != nil {
		t.Errorf("%s: %v", f.Name, err)
	}
	return strings.Join(events, ", "), summary
}

func open(t *testing.T, stdin string, paths ...string) File {
	t.Helper()
	f, err := Open(strings.NewReader(stdin), paths...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func write(t *testing.T, files map[string]string) {
	t.Helper()
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFilesAsOtherToolsWriteThem(t *testing.T) {
	t.Chdir("testdata")
	const (
		first, second, pulled = "shop/web-6c9f7d5b84-x2k9z BackOff 1", "shop/web-6c9f7d5b84-x2k9z BackOff 2", "shop/web-6c9f7d5b84-x2k9z Pulled 1"
		scaled, probe, node   = "shop/web ScalingReplicaSet 1", "store/db-0 Unhealthy 1", "default/n1 NodeNotReady 1"
	)
	for paths, want := range map[string][]string{
		"wrapped-events/cri.log":                {first, second, pulled},
		"wrapped-events/cw.json":                {first, second, pulled},
		"wrapped-events/docker.log":             {first, second, pulled},
		"wrapped-events/es.json":                {first, second, pulled},
		"wrapped-events/logcli.jsonl":           {first, second, pulled},
		"wrapped-events/loki.json":              {first, second, pulled},
		"wrapped-events/eventrouter.log":        {first, second, first, pulled}, // an update has the old version too
		"wrapped-events/kubectl-1.10-dump.json": {second},
		"yaml-lists-appended/events.yaml":       {scaled, first, probe},
		"old-exporter-output/events.log":        {scaled, "shop/web-6c9f7d5b84 SuccessfulCreate 1", first},
		"second-file-ignored/dump":              {node, first},
		"second-file-ignored/dump/shop/events.json second-file-ignored/dump/default/events.json": {first, node},
	} {
		if got, summary := describe(t, open(t, "", strings.Fields(paths)...)); got != strings.Join(want, ", ") || summary != (Summary{Events: len(want)}) {
			t.Errorf("%s: got %s and %+v", paths, got, summary)
		}
	}
	got, summary := describe(t, open(t, "", "dump-as-yaml/dump.yaml"))
	if got != first+", "+probe || summary != (Summary{Events: 2, Note: "dump-as-yaml/dump.yaml: skipped 3 lines with no Event, the first at line 31."}) {
		t.Errorf("got %s and %+v", got, summary)
	}
}

func TestTheOtherFilesOfAFolderGetOneNote(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, map[string]string{
		"dump/a/events.json":  `{"items":[` + a + `]}`,
		"dump/a/pods.json":    `{"kind":"PodList","apiVersion":"v1","items":[{"metadata":{"name":"p"},"spec":{}}]}`,
		"dump/a/p/logs.txt":   lines("error: a: b", `{"msg":"cut`, `{"reason":"timeout","message":"m"}`, strings.Repeat("[", 2*maxDepth)),
		"dump/b/events.yaml":  yamlB,
		"dump/b/nothing.json": "",
	})
	for link, target := range map[string]string{"link": "dump", "dump/c": "absent", "dump/d": "."} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	got, summary := describe(t, open(t, b, "-", "link"))
	const note = "standard input and 1 other path: skipped 7 lines with no Event, the first at line 1 of link/a/p/logs.txt."
	if got != "/b  0, /a  0, /b  0" || summary != (Summary{Events: 3, Note: note}) {
		t.Errorf("got %s and %+v", got, summary)
	}
}

func TestDamageInAFolderNamesItsFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, map[string]string{"dump/1.json": `{"kind":"EventList","items":[{"meta`, "dump/2.json": a, "dump/3.json": b})
	f := open(t, "", "dump")
	if err := os.Remove("dump/3.json"); err != nil {
		t.Fatal(err)
	}
	if _, summary := describe(t, f); fmt.Sprint(summary.Damage) != "dump/1.json:1: the file is cut off; read 1 Event, and passed over 2 damaged parts" {
		t.Errorf("got %+v", summary)
	}
}

func TestAFileIsReadUpToTheSizeItHad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events.json")
	write(t, map[string]string{path: lines(a)})
	f := open(t, "", path)
	write(t, map[string]string{path: lines(a, b)})
	if _, summary := describe(t, f); summary != (Summary{Events: 1}) {
		t.Errorf("got %+v", summary)
	}
}
