package e2e

import (
	"fmt"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestConfigAsEditorsSaveItDeliversTheSame(t *testing.T) {
	t.Parallel()
	const plain = "# Événements\nserver:\n  address: ${SERVER_ADDRESS}\nsource:\n  namespaces:\n    - %s\nsinks:\n  hook:\n    webhook:\n      url: %s\n"
	for name, save := range map[string]func(string) string{
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"byte order mark":  func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"trailing spaces":  func(s string) string { return strings.ReplaceAll(s, "\n", "  \n\n") },
		"document markers": func(s string) string { return "---\n" + s + "...\n" },
	} {
		t.Run(name, func(t *testing.T) {
			s := stable(t)
			s.emit(10)
			s.exporter = rig.StartExporter(t, rig.ExporterOptions{
				Config:     save(fmt.Sprintf(plain, s.ns, s.sink.URL)),
				Kubeconfig: s.cluster.Kubeconfig(t, s.access),
			})
			s.exporter.WaitReady(t)
			s.wantExact()
		})
	}
}

func TestOutsizeConfigIsRefusedWithoutBeingExpanded(t *testing.T) {
	t.Parallel()
	const sinks = "sinks: {console: {stdout: {}}}\n"
	var bomb strings.Builder
	bomb.WriteString(sinks + "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i <= 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for says, config := range map[string]string{
		"1 MiB": sinks + strings.Repeat("# padding\n", mebibyte/10+1),
		"alias": bomb.String(),
	} {
		result := rig.Run(t, "validate", "--config", rig.WriteFile(t, t.TempDir(), "config.yaml", config))
		if result.Code != 2 || !strings.Contains(result.Stderr, says) {
			t.Errorf("want exit status 2 and a word on %q, got %d: %s", says, result.Code, result.Stderr)
		}
	}
}
