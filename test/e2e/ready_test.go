package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestASinkWithoutItsFileStopsARolloutAndNoOtherSink(t *testing.T) {
	t.Parallel()
	// Each sink needs DIR to be a folder, or a token in it. DIR starts as a plain file, which stops root too.
	for key, sink := range map[string]string{
		"webhook.bearerTokenFile":    "{webhook: {url: 'URL', bearerTokenFile: DIR/token}}",
		"webhook.headersFile.X-Key":  "{webhook: {url: 'URL', headersFile: {X-Key: DIR/token}}}",
		"deadLetter.webhook.urlFile": "{stdout: {}, deadLetter: {webhook: {urlFile: DIR/token}}}",
		"deadLetter":                 "{stdout: {}, deadLetter: {file: {path: DIR/refused.json}}}",
		"file":                       "{file: {path: DIR/events.json}}",
		"template":                   "{file: {path: 'DIR/{{ .Reason }}.json'}}",
		"archive":                    "{archive: {url: 'file://DIR'}}",
	} {
		t.Run(key, func(t *testing.T) {
			s := stable(t)
			dir := rig.WriteFile(t, t.TempDir(), "volume", "")
			other := rig.StartReceiver(t)
			exporter := rig.StartExporter(t, rig.ExporterOptions{
				Kubeconfig: s.cluster.Kubeconfig(t, s.access),
				Config: fmt.Sprintf(`
clusterName: test
source: {namespaces: [%s]}
sinks:
  good: {webhook: {url: %q}}
  off: {enabled: false, webhook: {urlFile: /missing}}
  bad: %s`, s.ns, s.sink.URL, strings.NewReplacer("DIR", dir, "URL", other.URL).Replace(sink)),
			})
			s.sink.WaitFor(t, s.emit(3))
			exporter.WaitLog(t, "not ready", "sinks.bad", dir)
			if _, err := exporter.Get("/readyz"); err == nil {
				t.Error("the replica is ready")
			}

			if err := errors.Join(os.Remove(dir), os.Mkdir(dir, 0o700)); err != nil {
				t.Fatal(err)
			}
			rig.WriteFile(t, dir, "token", other.URL)
			exporter.WaitReady(t)

			if err := os.Rename(dir, filepath.Join(filepath.Dir(dir), "gone")); err != nil {
				t.Fatal(err)
			}
			s.sink.WaitFor(t, s.emit(1))
			if _, err := exporter.Get("/readyz"); err != nil {
				t.Errorf("a file that went missing later made the replica unready: %v", err)
			}
		})
	}
}
