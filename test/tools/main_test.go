package tools

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	rig.RunTests(m)
}

// hostile would clear the screen, set the title, overwrite its line and reverse what follows.
const hostile = "evil \x1b[2J\x1b]0;title\a\r\u009b31m\u202e\u2066\nline two"

// A scene is a namespace of the shared cluster, which is also its kubeconfig's.
type scene struct {
	t              *testing.T
	cluster        *rig.Cluster
	ns, kubeconfig string
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return sceneOn(t, rig.SharedCluster(t))
}

func sceneOn(t *testing.T, cluster *rig.Cluster) *scene {
	s := &scene{t: t, cluster: cluster, ns: cluster.Namespace(t)}
	s.kubeconfig = cluster.Kubeconfig(t, rig.Access{Namespace: s.ns})
	return s
}

// through returns the scene as seen with other credentials, or by way of a proxy.
func (s *scene) through(access rig.Access) *scene {
	other := *s
	access.Namespace = s.ns
	other.kubeconfig = s.cluster.Kubeconfig(s.t, access)
	return &other
}

// as returns the scene as seen by a ServiceAccount.
func (s *scene) as(account string) *scene {
	return s.through(rig.Access{Token: s.cluster.Token(s.t, s.ns, account)})
}

func rule(group string, verbs, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: strings.Fields(verbs), Resources: strings.Fields(resources)}
}

// yaml is a config that watches the scene's namespace.
func (s *scene) yaml(format string, args ...any) string {
	return fmt.Sprintf("source: {namespaces: [%s]}\ncheckpoint: {interval: 100ms}\n", s.ns) + fmt.Sprintf(format, args...)
}

func (s *scene) config(format string, args ...any) string {
	return file(s.t, s.yaml(format, args...))
}

func file(t *testing.T, content string) string {
	return rig.WriteFile(t, t.TempDir(), "file.yaml", content)
}

func (s *scene) export(format string, args ...any) *rig.Exporter {
	return rig.StartExporter(s.t, rig.ExporterOptions{Config: s.yaml(format, args...), Kubeconfig: s.kubeconfig})
}

// occur creates an Event about the pod of that name, which last occurred some time ago.
func (s *scene) occur(name string, ago time.Duration, changes ...func(*corev1.Event)) *corev1.Event {
	e := rig.NewEvent(s.ns, name)
	e.LastTimestamp = metav1.NewTime(time.Now().Add(-ago))
	e.FirstTimestamp = e.LastTimestamp
	for _, change := range changes {
		change(e)
	}
	return s.cluster.Create(s.t, e)[0]
}

func normal(e *corev1.Event) { e.Type, e.Reason, e.Message = "Normal", "Pulled", "Image is present" }

func saying(message string) func(*corev1.Event) { return func(e *corev1.Event) { e.Message = message } }

func (s *scene) start(args ...string) *rig.Process {
	return rig.StartProcess(s.t, rig.Command(s.t, append(args, "--kubeconfig", s.kubeconfig)...))
}

func (s *scene) run(args ...string) result { return s.pipe("", args...) }

func (s *scene) pipe(stdin string, args ...string) result {
	return pipe(s.t, stdin, append(args, "--kubeconfig", s.kubeconfig)...)
}

// pipe runs a command without credentials.
func pipe(t *testing.T, stdin string, args ...string) result {
	command := rig.Command(t, args...)
	command.Stdin = strings.NewReader(stdin)
	return finish(t, rig.StartProcess(t, command))
}

func finish(t *testing.T, p *rig.Process) result {
	code := p.Wait(t)
	return result{t, rig.Result{Code: code, Stdout: p.Stdout(), Stderr: p.Logs()}}
}

type result struct {
	t *testing.T
	rig.Result
}

func (r result) text() string { return strings.Join(strings.Fields(r.Stdout+r.Stderr), " ") }

// want checks the exit status, that the phrases were printed, whatever the spacing, and that nothing unsafe was.
func (r result) want(code int, phrases ...string) result {
	r.t.Helper()
	var wrong []string
	if r.Code != code {
		wrong = append(wrong, fmt.Sprintf("exit status %d, not %d", r.Code, code))
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.text(), phrase) {
			wrong = append(wrong, fmt.Sprintf("no %q", phrase))
		}
	}
	if strings.ContainsFunc(r.Stdout+r.Stderr, func(c rune) bool { return c != '\n' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) }) {
		wrong = append(wrong, "a control character")
	}
	if wrong != nil {
		r.t.Errorf("%s in:\n%s%s", strings.Join(wrong, "; "), r.Stdout, r.Stderr)
	}
	return r
}

func (r result) wantNo(phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.text(), phrase) {
			r.t.Errorf("%q is in:\n%s%s", phrase, r.Stdout, r.Stderr)
		}
	}
}

func decode[T any](r result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.t.Fatalf("%v in:\n%s%s", err, r.Stdout, r.Stderr)
	}
	return value
}

func records(t *testing.T, text string) []rig.Record {
	t.Helper()
	parsed, err := rig.ParseRecords(strings.NewReader(text))
	must(t, err)
	return parsed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantNoWrites fails if anything but a question went through the proxy.
func wantNoWrites(t *testing.T, proxy *rig.Proxy) {
	t.Helper()
	for _, r := range proxy.Requests(rig.Is("", "")) {
		if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.HasPrefix(r.Resource, "selfsubject") {
			t.Errorf("it wrote: %s %s", r.Verb, r.Resource)
		}
	}
}
