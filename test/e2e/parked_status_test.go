package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

// A report is what exporter status -o json says of parked records.
type report struct {
	Healthy bool
	Sinks   []struct {
		State  string
		Parked []struct {
			Records                  int
			Since                    time.Time
			Namespace, Target, Error string
		}
	}
}

// parked counts the parked records of the only sink.
func (r report) parked() (records int) {
	for _, group := range r.Sinks[0].Parked {
		records += group.Records
	}
	return records
}

// operate runs a subcommand that finds the checkpoint without a config, and wants exit status 0.
func (s *scene) operate(args ...string) string {
	s.t.Helper()
	kubeconfig := s.cluster.Kubeconfig(s.t, rig.Access{Namespace: s.ns})
	result := rig.Run(s.t, append(args, "-n", s.ns, "--name", rig.CheckpointName, "--kubeconfig", kubeconfig)...)
	if result.Code != 0 {
		s.t.Fatalf("%q ended with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// waitReport waits until status gives hook a state and a number of parked records.
func (s *scene) waitReport(state string, parked int) (r report) {
	s.t.Helper()
	var text string
	defer func() {
		if s.t.Failed() {
			s.t.Logf("status said: %s", text)
		}
	}()
	s.amidTraffic(30*time.Second, "status to say "+state, func() bool {
		r, text = report{}, s.operate("status", "-o", "json")
		if err := json.Unmarshal([]byte(text), &r); err != nil || len(r.Sinks) != 1 {
			s.t.Fatalf("want a report of one sink: %v", err)
		}
		return r.Sinks[0].State == state && r.parked() == parked
	})
	if !r.Healthy {
		s.t.Errorf("the state is %s, and the report is not healthy", state)
	}
	return r
}

func TestStatusShowsParkedRecordsAndReplayDiscardsThem(t *testing.T) {
	t.Parallel()
	const records = 17
	for name, path := range map[string]string{"lone records": "", "a dead team": teamPath} {
		t.Run(name, func(t *testing.T) {
			s := spooled(stable(t))
			s.sinks["hook"] = webhook(s.sink.URL+path, nil, nil)
			s.begin()
			s.checkpointed()
			began := time.Now()
			fault := s.sink.Refuse(t, http.StatusNotFound, isTroubled)
			s.alternate(records)

			for _, group := range s.waitReport("parked", records).Sinks[0].Parked {
				named := path == "" && group.Namespace == s.ns || path != "" && group.Target != ""
				recent := group.Since.After(began.Add(-2*time.Second)) && group.Since.Before(time.Now())
				if !named || !recent || !strings.Contains(group.Error, "404") {
					t.Errorf("want whose records are parked, since when and why, got %+v", group)
				}
			}
			table := s.operate("status")
			row := regexp.MustCompile(fmt.Sprintf(`(?m)^hook +parked .*\b%d\b`, records))
			if !strings.Contains(table, "PARKED") || !row.MatchString(table) {
				t.Errorf("want a column of parked records in:\n%s", table)
			}
			s.wantMetric(records, "sink_parked", `sink="hook"`)
			parkedAt := time.Now()
			s.amidTraffic(30*time.Second, "a lag well below the parked records' age", func() bool {
				return time.Since(parkedAt).Seconds()-s.exporter.Metric(t, "sink_lag_seconds", `sink="hook"`) > 2
			})
			s.wantNoneGivenUp()

			s.operate("replay", "--sink", "hook", "--discard", "--yes")
			s.waitReport("ok", 0)
			s.waitNoneParked()
			s.exporter.WaitMetric(t, records, "sink_rejected_total", `sink="hook"`, `reason="discarded"`)
			s.wantMetric(records, "sink_rejected_total")
			s.checkpointed()

			// A start tries every parked record, so one that was kept would come now.
			s.stop()
			fault.Lift()
			s.start()
			s.wantExact()
		})
	}
}
