package termination

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// replay returns a line for each run that ended in a stream of pods, with the message of the first version that shows it as a failure.
func replay(t *testing.T, path string) []string {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	runs, events := map[uint64]string{}, map[uint64]string{}
	for pods := json.NewDecoder(text); pods.More(); {
		var p Pod
		if err := pods.Decode(&p); err != nil {
			t.Fatal(err)
		}
		for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			for _, run := range []terminated{status.LastState.Terminated, status.State.Terminated} {
				if id := (failure{pod: &p, status: &status, terminated: &run}).id(); run.Reason != "" && runs[id] == "" {
					runs[id] = fmt.Sprintf("%s/%s %s %s:%d", p.Metadata.Name, status.Name, run.FinishedAt.Format(time.TimeOnly), run.Reason, run.ExitCode)
				}
			}
		}
		for _, f := range p.failures() {
			if events[f.id()] == "" {
				events[f.id()] = " => " + f.message()
			}
		}
	}
	for id := range runs {
		runs[id] += events[id]
	}
	return slices.Sorted(maps.Values(runs))
}

// The streams are watches of pods on a kubelet 1.34, cut to the versions and fields that bear on a container's end.
func TestARealNodesTerminationsGetTheRightEvents(t *testing.T) {
	for _, runtime := range []string{"containerd-1.7", "containerd-2.1"} {
		table, err := os.ReadFile("testdata/" + runtime + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		want := slices.DeleteFunc(strings.Split(string(table), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
		got := replay(t, "testdata/"+runtime+".json.gz")
		for _, line := range got {
			if !slices.Contains(want, line) {
				t.Errorf("%s: got  %s", runtime, line)
			}
		}
		for _, line := range want {
			if !slices.Contains(got, line) {
				t.Errorf("%s: want %s", runtime, line)
			}
		}
	}
}
