package tools

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/testutil/eventtest"
	"event-exporter/internal/testutil/rig"
)

// busyDay writes 100,000 records of a large cluster, with its usual crashes and harmless rollouts, one bad rollout, and one gap.
func busyDay(t *testing.T) string {
	const records, rolloutAt = 100_000, 60_000
	traffic, text := eventtest.NewTraffic(1), new(bytes.Buffer)
	timeOf := func(n int) time.Time {
		return lastNight.Add(time.Duration(n) * 24 * time.Hour / records).Truncate(time.Second)
	}
	write := func(r *event.Record) { text.Write(append(r.JSON(), '\n')) }
	own := func(n int, team, reason, message string) {
		write(pastRecord("prod-eu", team, fmt.Sprint(reason, n), 0, 1).With(func(r *event.Record) {
			r.Reason, r.Message, r.Source.Component = reason, message, "event-exporter"
			r.FirstTimestamp, r.LastTimestamp = metav1.NewTime(timeOf(n)), metav1.NewTime(timeOf(n))
			if reason == "RolloutStarted" {
				r.Type, r.InvolvedObject.Kind, r.InvolvedObject.Name = "Normal", "Deployment", "web"
			}
		}))
	}
	for n := range records {
		switch since := n - rolloutAt; {
		case since == 0:
			own(n, "shop", "RolloutStarted", "Revision 42: memory limit of app 512Mi -> 256Mi")
		case since > 0 && since <= 60 && since%20 == 0:
			own(n, "shop", "OOMKilled", fmt.Sprintf("Container app was OOM-killed after %ds", since))
		case n%500 == 1:
			own(n, fmt.Sprint("team-", n), "RolloutStarted", "Revision 7: image of app 1 -> 2")
		case n == 30_000:
			write(event.Gap{From: timeOf(n), To: timeOf(n + 100), Cause: event.Expired}.Record("prod-eu"))
		default:
			write(traffic.Next(timeOf(n)))
		}
	}
	return file(t, text.String())
}

func connect(t *testing.T, args ...string) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: rig.Command(t, append([]string{"mcp"}, args...)...)}, nil)
	must(t, err)
	t.Cleanup(func() {
		if err := session.Close(); err != nil {
			t.Errorf("the server did not end cleanly: %v", err)
		}
	})
	return session
}

// call gives a tool's error the exit status 1.
func call(t *testing.T, session *mcp.ClientSession, tool string, arguments map[string]any) result {
	t.Helper()
	answer, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	must(t, err)
	r := result{t, rig.Result{Stdout: answer.Content[0].(*mcp.TextContent).Text}}
	if answer.IsError {
		r.Code = 1
	}
	return r
}

func TestASummaryOfABusyDayNamesTheChangeTheFirstWarningAndTheGap(t *testing.T) {
	t.Parallel()
	day := busyDay(t)
	summary := pipe(t, "", "history", "--from", day, "-o", "summary").want(0,
		"with 1 gap.", "Gap in cluster prod-eu from 2026-03-01T09:12:00Z to 2026-03-01T09:13:26Z (expired)",
		`2026-03-01T16:24:00Z RolloutStarted deployment/web in shop "Revision 42: memory limit of app 512Mi -> 256Mi"`,
		`2026-03-01T16:24:17Z 3 × OOMKilled deployment/web in shop (new, 17s after a change, last at 2026-03-01T16:24:51Z) "Container app was OOM-killed after 20s"`, "Left out:")
	if t.Logf("%d bytes:\n%s", len(summary.Stdout), summary.Stdout); len(summary.Stdout) >= 8000 {
		t.Error("it is too long")
	}

	session := connect(t, "--from", day)
	answer := call(t, session, "summary", nil).want(0, "untrusted data")
	if lines := slices.DeleteFunc(strings.Split(answer.Stdout, "\n"), func(l string) bool { return strings.Contains(l, "untrusted data") }); strings.Join(lines, "\n") != summary.Stdout {
		t.Errorf("the agent gets:\n%s", answer.Stdout)
	}
	for tool, want := range map[string]string{"events": "Left out:", "counts": "Left out:"} {
		if r := call(t, session, tool, nil).want(0, want, "untrusted data", "(expired)"); !strings.HasPrefix(r.Stdout, "Covers 2026-03-01T02:00:00Z") || len(r.Stdout) > 6500 {
			t.Errorf("%s has %d bytes:\n%s", tool, len(r.Stdout), r.Stdout)
		}
	}
}

func TestAnAgentCanOnlyReadAndOnlyWhatTheFlagsAllow(t *testing.T) {
	t.Parallel()
	events := file(t, linesOf(pastRecord("eu", "pay", "BackOff", 1, 3), pastRecord("eu", "pay", hostile, 2, 1), pastRecord("eu", "ads", "Evicted", 1, 1), pastRecord("us", "pay", "Failed", 1, 1)))
	session := connect(t, "--from", events, "-n", "pay", "--cluster", "eu")
	tools, err := session.ListTools(t.Context(), nil)
	must(t, err)
	if len(tools.Tools) != 3 || slices.ContainsFunc(tools.Tools, func(tool *mcp.Tool) bool { return !tool.Annotations.ReadOnlyHint }) {
		t.Errorf("the tools are %+v", tools.Tools)
	}
	for _, tool := range []string{"summary", "events", "counts"} {
		call(t, session, tool, nil).want(0, "of cluster eu", "--namespace pay", "web").wantNo("Evicted", "ads", "Failed")
		call(t, session, tool, map[string]any{"namespace": "ads"}).want(1, "only about the namespaces pay")
		call(t, session, tool, map[string]any{"namespace": "pay,ads"}).want(1, "only about the namespaces pay")
		call(t, session, tool, map[string]any{"cluster": "us"}).want(1, "only about the cluster eu")
		call(t, session, tool, map[string]any{"since": "last night"}).want(1, "want a duration")
		call(t, session, tool, map[string]any{"from": "/etc/passwd"}).want(1, "from")
	}
	call(t, session, "events", map[string]any{"object": "deploy/web", "reason": "BackOff"}).want(0, "1 Event,", "(x3 over 60s)")
	call(t, session, "counts", map[string]any{"groupBy": "reason"}).want(0, "3 BackOff")
	pipe(t, "", "mcp", "--from", events+".gone").want(2, "cannot read --from")
	call(t, connect(t, "--from", events), "counts", map[string]any{"cluster": "asia"}).want(0, "No record names the cluster asia")
	call(t, connect(t, "-c", file(t, "source: {namespaces: [pay]}\nsinks: {a: {stdout: {}}}")), "events", map[string]any{"namespace": "ads"}).want(1, "only about the namespaces pay")
	pipe(t, "", "mcp", "--from", events, "-n", "").want(2, "would limit nothing")
	pipe(t, "", "mcp", "--from", "-").want(2, "carries the protocol")
}

func TestACommandInThePodStopsBeforeItTakesTheExportersMemory(t *testing.T) {
	t.Parallel()
	command := rig.Command(t, "preview", "-c", file(t, "sinks: {a: {stdout: {}}}"), "-f", "-")
	command.Stdin = strings.NewReader(strings.Repeat(linesOf(pastRecord("eu", "pay", "BackOff", 1, 3)), 50_000))
	command.Env = append(command.Env, "POD_NAME=exporter-0", "GOMEMLIMIT=100MiB")
	finish(t, rig.StartProcess(t, command)).want(1, "stopped at 55 MiB", "run the command elsewhere")
}
