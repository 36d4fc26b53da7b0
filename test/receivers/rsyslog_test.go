package receivers

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/syslog"
)

// rsyslog listens for UDP and TCP on one port, and for TLS on another. It opens no local socket.
const rsyslogConfig = `
global(workDirectory="%[1]s" defaultNetstreamDriverCAFile="%[2]s" defaultNetstreamDriverCertFile="%[2]s" defaultNetstreamDriverKeyFile="%[3]s")
module(load="imudp")
module(load="imptcp")
module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
input(type="imudp" address="127.0.0.1" port="%[4]s" ruleset="keep")
input(type="imptcp" address="127.0.0.1" port="%[4]s" ruleset="keep")
input(type="imtcp" address="127.0.0.1" port="%[5]s" ruleset="keep")
template(name="parsed" type="string"
  string="%%syslogfacility-text%%.%%syslogseverity-text%% %%timereported:::date-unixtimestamp%% %%hostname%% %%app-name%% %%msgid%% %%msg%%\n")
ruleset(name="keep") { action(type="omfile" file="%[1]s/received" template="parsed") }
action(type="omfile" file="%[1]s/own")
`

type rsyslog struct {
	*rig.Process
	dir, plain, secure string
	certificate        *servers.Certificate
}

func startRsyslog(t *testing.T) *rsyslog {
	t.Helper()
	r := &rsyslog{dir: t.TempDir(), plain: rig.FreeAddress(t), secure: rig.FreeAddress(t), certificate: servers.NewCertificate(t)}
	r.start(t)
	return r
}

func (r *rsyslog) start(t *testing.T) {
	t.Helper()
	_, plain, _ := net.SplitHostPort(r.plain)
	_, secure, _ := net.SplitHostPort(r.secure)
	config := rig.WriteFile(t, r.dir, "rsyslog.conf", fmt.Sprintf(rsyslogConfig, r.dir, r.certificate.CertFile, r.certificate.KeyFile, plain, secure))
	program := rig.Tool(t, "rsyslogd")
	args := []string{"-n", "-iNONE", "-f", config}
	// An unpacked server must be told where its modules are.
	if modules, _ := filepath.Glob(filepath.Join(filepath.Dir(program), "../usr/lib/*/rsyslog")); len(modules) > 0 {
		args = append(args, "-M", modules[0]+"/")
	}
	r.Process = serve(t, r.secure, program, args...)
}

// want waits for as many lines as records, each of which rsyslog has parsed as one of them.
func (r *rsyslog) want(t *testing.T, records map[string]*event.Record) {
	t.Helper()
	var got []byte
	r.WaitUntil(t, "every message", func() bool {
		got, _ = os.ReadFile(filepath.Join(r.dir, "received"))
		return bytes.Count(got, []byte("\n")) >= len(records)
	})
	for _, record := range records {
		severity, reason := "info", strings.ReplaceAll(event.Cut(record.Reason, 32), " ", "_")
		if record.Type == "Warning" {
			severity = "warning"
		}
		if reason == "" {
			reason = "-"
		}
		line := fmt.Sprintf("local0.%s %d test event-exporter %s %s\n", severity, record.Time().Unix(), reason, record.JSON())
		if n := bytes.Count(got, []byte(line)); n != 1 {
			t.Errorf("received %d times: %.300s", n, line)
		}
	}
}

func TestRsyslogParsesEverySample(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"tcp":     "address: 'PLAIN'",
		"newline": "{address: 'PLAIN', framing: newline}",
		"udp":     "{address: 'PLAIN', network: udp}",
		"tls":     "{address: 'SECURE', tls: {caFile: 'CERT', certFile: 'CERT', keyFile: 'KEY'}}",
	} {
		t.Run(name, func(t *testing.T) {
			r := startRsyslog(t)
			fill := strings.NewReplacer("PLAIN", r.plain, "SECURE", r.secure, "CERT", r.certificate.CertFile, "KEY", r.certificate.KeyFile)
			sink := sinktest.Open(t, syslog.Type, fill.Replace(settings))
			sent := deliver(t, sink, append(samples(t), sinktest.Record(99, strings.Repeat("long ", 10_000))))
			var batch []*event.Record
			for n := range sink.Limits().Records {
				batch = append(batch, sinktest.Record(100+n, "in a batch"))
				sent[batch[n].ID()] = batch[n]
			}
			must(t, sink.Send(t.Context(), batch))
			r.want(t, sent)
		})
	}
}

func TestARestartOfRsyslogBetweenBatchesLosesNothing(t *testing.T) {
	t.Parallel()
	r := startRsyslog(t)
	sink := sinktest.Open(t, syslog.Type, "address: "+r.plain)
	sent := deliver(t, sink, []*event.Record{sinktest.Record(1, "before")})
	r.want(t, sent)

	r.Stop(t)
	during := sinktest.Record(2, "during")
	if verdict, _ := sinks.Classify(sink.Send(t.Context(), []*event.Record{during})); verdict != sinks.Retry {
		t.Fatalf("with rsyslog down the verdict is %d; want a retry", verdict)
	}
	r.start(t)
	sent[during.ID()] = deliver(t, sink, []*event.Record{during})[during.ID()]
	r.want(t, sent)
}

func TestRsyslogRefusingTheClientIsNoAcknowledgement(t *testing.T) {
	t.Parallel()
	r := startRsyslog(t)
	sink := sinktest.Open(t, syslog.Type, fmt.Sprintf("{address: '%s', tls: {caFile: '%s'}}", r.secure, r.certificate.CertFile))
	if verdict, _ := sinks.Classify(sink.Send(t.Context(), []*event.Record{sinktest.Record(1, "a")})); verdict != sinks.Retry {
		t.Errorf("without a client certificate the verdict is %d; want a retry", verdict)
	}
}
