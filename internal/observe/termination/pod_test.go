package termination

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func parsePod(t *testing.T, text string) *Pod {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	var p Pod
	if err != nil || json.Unmarshal(data, &p) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return &p
}

func messages(t *testing.T, text string) string {
	t.Helper()
	var all []string
	for _, f := range parsePod(t, text).failures() {
		all = append(all, f.message())
	}
	return strings.Join(all, "|")
}

// ended is a run that began at 10:00 and ended some minutes later.
func ended(minute, code int, reason string) string {
	return fmt.Sprintf("{terminated: {exitCode: %d, reason: %s, containerID: c%d, startedAt: '2026-03-01T10:00:00Z', finishedAt: '2026-03-01T10:%02[3]d:00Z'}}",
		code, reason, minute)
}

func TestOnlyFailuresOfTheContainersOwnGetAMessage(t *testing.T) {
	const spec = `initContainers: [{name: setup}, {name: proxy, restartPolicy: Always}], containers: [{name: app, resources: {limits: {memory: 256Mi}}}]`
	const deleted = `deletionTimestamp: '2026-03-01T10:05:30Z', deletionGracePeriodSeconds: `
	app := func(state string) string { return "containerStatuses: [{name: app, restartCount: 4, " + state + "}]" }
	inits := func(setup, proxy string) string {
		return "initContainerStatuses: [{name: setup, state: " + setup + "}, {name: proxy, state: " + proxy + "}], "
	}
	clean, stopped := ended(1, 0, "Completed"), ended(6, 143, "Error")
	const sidecarFailed = "Sidecar proxy failed after 6m0s: exit code 143 (SIGTERM), restart count 0"

	for name, c := range map[string]struct{ metadata, policy, status, want string }{
		"an OOM kill": {"", "Always", app("state: " + ended(3, 137, "OOMKilled")),
			"Container app was OOM-killed after 3m0s: exit code 137 (SIGKILL), restart count 4, memory limit 256Mi"},
		"an OOM kill of a child, before a resize": {"", "Always", app("resources: {limits: {memory: 64Mi}}, state: " + ended(3, 0, "OOMKilled")),
			"Container app had a process OOM-killed, and exited after 3m0s: exit code 0, restart count 4, memory limit 64Mi"},
		"an init container without a limit": {"", "Always", inits(ended(1, 137, "OOMKilled"), "{}"),
			"Init container setup was OOM-killed after 1m0s: exit code 137 (SIGKILL), restart count 0, no memory limit"},
		"two runs": {"", "Always", app("state: " + ended(3, 139, "Error") + ", lastState: " + ended(2, 1, "Error")),
			"Container app failed after 2m0s: exit code 1, restart count 3|Container app failed after 3m0s: exit code 139 (SIGSEGV), restart count 4"},
		"a signal": {"", "Always", app(`state: {terminated: {exitCode: 1, signal: 6, startedAt: '2026-03-01T10:00:00Z', finishedAt: '2026-03-01T10:00:02Z'}}`),
			"Container app failed after 2s: exit code 1, signal 6 (SIGABRT), restart count 4"},
		"a failed start": {"", "Always",
			app(`lastState: {terminated: {exitCode: 128, reason: StartError, startedAt: '1970-01-01T00:00:00Z', finishedAt: '2026-03-01T10:00:02Z'}}`),
			"Container app failed before it ran: exit code 128, restart count 4, reason StartError"},
		"a clean exit":                        {"", "Always", app("state: " + clean), ""},
		"a lost container":                    {"", "Always", app("state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown, startedAt: null, finishedAt: null}}"), ""},
		"an unreadable time":                  {"", "Always", app("state: {terminated: {exitCode: 1, finishedAt: '10000-01-01T00:00:00Z'}}"), ""},
		"a reboot":                            {"", "Always", app("lastState: " + ended(3, 255, "Unknown")), ""},
		"a deletion after a child's OOM kill": {deleted + "30", "Always", app("state: " + ended(5, 0, "OOMKilled")), ""},
		"an eviction":                         {"", "Always", "reason: Evicted, " + app("state: "+stopped), ""},

		"an OOM kill within the grace period": {deleted + "30", "Always", app("state: " + ended(5, 137, "OOMKilled")),
			"Container app was OOM-killed after 5m0s: exit code 137 (SIGKILL), restart count 4, memory limit 256Mi"},
		"the end of the grace period, after a child's OOM kill": {deleted + "30", "Always", app("state: " + ended(6, 137, "OOMKilled")), ""},
		"a retried Job's crash as it is deleted": {deleted + "30", "OnFailure", app("state: " + ended(5, 6, "Error")),
			"Container app failed after 5m0s: exit code 6, restart count 4"},
		"a retried Job that is stopped":         {deleted + "30", "OnFailure", app("state: " + ended(5, 143, "Error")), ""},
		"an app that answers a deletion with 1": {deleted + "30", "Always", app("state: " + ended(5, 1, "Error")), ""},

		"a deletion":                {deleted + "30", "Always", inits(clean, stopped) + app("state: "+ended(5, 143, "Error")), ""},
		"the last step of deletion": {deleted + "0", "Always", app("state: " + ended(4, 143, "Error")), ""},
		"a crash before a deletion": {deleted + "30", "Always", app("state: " + ended(4, 1, "Error")), "Container app failed after 4m0s: exit code 1, restart count 4"},

		"the sidecar of a Job that succeeded": {"", "OnFailure", inits(clean, stopped) + app("state: "+ended(5, 0, "Completed")), ""},
		"the sidecar of a Job that failed": {"", "Never", inits(clean, stopped) + app("state: "+ended(6, 1, "Error")),
			"Container app failed after 6m0s: exit code 1, restart count 4"},
		"the sidecar of a failed init container": {"", "Never", inits(ended(5, 1, "Error"), stopped) + app("state: {}"),
			"Init container setup failed after 5m0s: exit code 1, restart count 0"},
		"the sidecar of an evicted app that exits with 0": {"", "Always", "phase: Succeeded, " + inits(clean, stopped) + app("state: "+ended(5, 0, "Completed")), ""},
		"a sidecar that failed before an eviction":        {"", "Always", "phase: Succeeded, " + inits(clean, stopped) + app("state: "+ended(7, 0, "Completed")), sidecarFailed},
		"a sidecar beside a running container":            {"", "Never", inits(clean, stopped) + app("state: {running: {}}"), sidecarFailed},
		"a sidecar that failed before the Job did":        {"", "Never", inits(clean, stopped) + app("state: "+ended(7, 0, "Completed")), sidecarFailed},
		"a sidecar of a container that restarts":          {"", "Always", inits(clean, stopped) + app("state: "+ended(5, 0, "Completed")), sidecarFailed},
	} {
		got := messages(t, fmt.Sprintf("{metadata: {%s}, spec: {restartPolicy: %s, %s}, status: {%s}}", c.metadata, c.policy, spec, c.status))
		if got != c.want {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got, c.want)
		}
	}
}

func TestASidecarIsStoppedOnceAnInitContainerWillNotBeRetried(t *testing.T) {
	for policies, want := range map[[2]string]bool{{"Always", "Never"}: false, {"Never", "OnFailure"}: true} {
		got := messages(t, fmt.Sprintf(`{
			spec: {restartPolicy: %s, containers: [{name: app}], initContainers: [{name: proxy, restartPolicy: Always}, {name: setup, restartPolicy: %s}]},
			status: {containerStatuses: [{name: app}], initContainerStatuses: [{name: proxy, state: %s}, {name: setup, state: %s}]}}`,
			policies[0], policies[1], ended(6, 143, "Error"), ended(5, 1, "Error")))
		if strings.Contains(got, "Sidecar proxy failed") != want || !strings.Contains(got, "Init container setup failed") {
			t.Errorf("with the policies %s: got %q", policies, got)
		}
	}
}

func TestARestartThatWasAskedForIsNoFailure(t *testing.T) {
	entry := func(at, subresource, container, fields string) string {
		return fmt.Sprintf(`{time: '2026-03-01T%sZ', subresource: '%s', fieldsV1: {'f:spec': {'f:containers': {'k:{"name":"%s"}': {%s}}}}}`,
			at, subresource, container, fields)
	}
	image := func(at string) string { return entry(at, "", "app", "'f:image': {}") }
	resize := func(resource string) string {
		return entry("10:05:00", "resize", "app", "'f:resources': {'f:requests': {'f:"+resource+"': {}}}")
	}
	stopped := ended(5, 143, "Error")
	for name, c := range map[string]struct {
		entry, run string
		want       bool
	}{
		"a new image":                           {image("10:05:00"), stopped, false},
		"a new image, on a node that is behind": {image("10:05:03"), stopped, false},
		"a new image, and SIGTERM is ignored":   {image("10:04:30"), ended(5, 137, "Error"), false},
		"a resize that needs a restart":         {resize("memory"), stopped, false},

		"a resize that needs none":        {resize("cpu"), stopped, true},
		"a kill long after a new image":   {image("10:04:00"), stopped, true},
		"a kill before a new image":       {image("10:05:10"), stopped, true},
		"a kill of the new image":         {image("09:59:59"), ended(0, 137, "Error"), true},
		"a crash at a new image":          {image("10:05:00"), ended(5, 1, "Error"), true},
		"an OOM kill at a resize":         {resize("memory"), ended(5, 137, "OOMKilled"), true},
		"another container's image":       {entry("10:05:00", "", "other", "'f:image': {}"), stopped, true},
		"any change by the pod's creator": {entry("10:05:00", "", "app", "'f:name': {}, 'f:image': {}, 'f:resources': {'f:limits': {'f:memory': {}}}"), stopped, true},
	} {
		got := messages(t, fmt.Sprintf(`{metadata: {managedFields: [%s]}, status: {containerStatuses: [{name: app, lastState: %s}]},
			spec: {terminationGracePeriodSeconds: 30, containers: [{name: app, resizePolicy: [
				{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]}]}}`, c.entry, c.run))
		if (got != "") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAnExitWith255IsToldFromAReboot(t *testing.T) {
	sandbox := func(status, since string) string {
		return fmt.Sprintf("conditions: [{type: PodReadyToStartContainers, status: '%s', lastTransitionTime: '2026-03-01T%s:00Z'}], ", status, since)
	}
	sibling := func(since string) string {
		return "initContainerStatuses: [{name: proxy, state: {running: {startedAt: '2026-03-01T" + since + ":00Z'}}}], "
	}
	for name, c := range map[string]struct {
		runtime, status string
		minutes         int
		want            bool
	}{
		"a reboot, before the pod is back":        {"docker", sandbox("False", "10:31"), 30, false},
		"a reboot, once the pod is back":          {"docker", sandbox("True", "10:31") + sibling("10:31"), 30, false},
		"a reboot, with no word of the sandbox":   {"docker", "", 30, false},
		"the sandbox lives on":                    {"docker", sandbox("True", "10:00"), 30, true},
		"another container lives on":              {"docker", sibling("10:00"), 30, true},
		"too short a run to include a reboot":     {"docker", "", 0, true},
		"a failed pod, whose sandbox goes anyway": {"docker", "phase: Failed, " + sandbox("False", "10:31"), 30, true},
		"a runtime that would have said Unknown":  {"containerd", "", 30, true},
	} {
		run := strings.Replace(ended(c.minutes, 255, "Error"), "containerID: ", "containerID: "+c.runtime+"://", 1)
		got := messages(t, "{status: {"+c.status+"containerStatuses: [{name: app, restartCount: 1, state: {running: {}}, lastState: "+run+"}]}}")
		if (got != "") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestATerminationsIDIsTheSameInEveryRelease(t *testing.T) {
	// printf 'u1\napp\nc3' | sha256sum
	const want = 0xb6e529b931aa297c
	for _, status := range []string{"restartCount: 0, state: ", "restartCount: 1, lastState: "} {
		text := fmt.Sprintf("{metadata: {name: web, uid: u1}, status: {containerStatuses: [{name: app, %s}]}}", status+ended(3, 1, "Error"))
		if got := parsePod(t, text).failures()[0].id(); got != want {
			t.Errorf("%s got %x", status, got)
		}
	}
}
