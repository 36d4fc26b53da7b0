package elasticsearch_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"event-exporter/sinks/sinktest"
)

func TestLabelsGetTheTypeThatTheServerHas(t *testing.T) {
	const storedOnly = `{"type":"object","enabled":false}`
	for _, c := range []struct {
		status     int
		info, want string
	}{
		{200, elasticInfo, `{"type":"flattened"`},
		{200, openSearchInfo, `{"type":"flat_object"}`},
		{200, `{"version":{"number":"2.6.0","distribution":"opensearch"}}`, storedOnly},
		{200, `{"version":{"number":"7.10.2","build_flavor":"oss"}}`, storedOnly},
		{403, `{"error":{"type":"security_exception"}}`, storedOnly},
	} {
		server := newFake(t)
		server.answer(info, c.status, c.info)
		send(t, server.open(t, ""))
		wantIn(t, server.only(t, "PUT "+template).Body, `"namespaceLabels":`+c.want)
	}
}

func TestNoRecordIsWrittenBeforeTheTemplate(t *testing.T) {
	server := newFake(t)
	sink := server.open(t, "")
	server.answer("PUT "+template, 400, "bad request")
	wantRetry(t, sendOne(t, sink), "install the index template")
	server.answer("PUT "+template, 403, "forbidden")
	wantRetry(t, sendOne(t, sink), "set template.enabled to false")
	server.answer("PUT "+template, 200, "{}")
	send(t, sink)
	server.only(t, bulk)
}

func TestTemplateIsLookedAtOnceAndAgainAfterAnOutage(t *testing.T) {
	server := newFake(t)
	sink := server.open(t, "")
	send(t, sink)
	send(t, sink)
	server.only(t, "GET "+template)
	server.Set(sinktest.Outage)
	wantRetry(t, sendOne(t, sink), "503")
	server.Set(sinktest.Healthy)
	send(t, sink)
	if n := len(server.got("PUT " + template)); n != 2 {
		t.Errorf("the template was installed %d times; want once more for a server that came back empty", n)
	}
}

func TestCheckWritesNothingAndFindsAMissingPrivilege(t *testing.T) {
	server := newFake(t)
	sink := server.open(t, "")
	if err := sink.Check(t.Context()); err != nil || len(server.got("GET")) != len(server.Requests()) {
		t.Errorf("%d of %d requests were reads: %v", len(server.got("GET")), len(server.Requests()), err)
	}
	server.answer("GET "+template, 403, "forbidden")
	wantRetry(t, sink.Check(t.Context()), "let the user manage index templates")
}

func TestRetentionOutlastsTheLastRecordOfAnIndex(t *testing.T) {
	for _, c := range []struct {
		settings string
		days     int
		rollover bool
	}{
		{"dataStream: true", 8, true},
		{`index: 'e-{{ .Timestamp.Format "2006.01.02" }}'`, 8, false},
		{`index: 'e-{{ .Namespace }}-{{ dateInZone "2006-Jan" .Timestamp "UTC" }}'`, 38, false},
	} {
		for product, path := range map[string]string{elasticInfo: "PUT /_ilm/policy/event-exporter-", openSearchInfo: "PUT /_plugins/_ism/policies/event-exporter-"} {
			server := newFake(t)
			server.answer(info, 200, product)
			send(t, server.open(t, "retention: 7d, "+c.settings))
			policy := server.only(t, path).Body
			wantIn(t, policy, fmt.Sprintf(`_age":"%dh"`, 24*c.days))
			named := bytes.Contains(server.only(t, "PUT /_index_template").Body, []byte("index.lifecycle.name"))
			if !json.Valid(policy) || bytes.Contains(policy, []byte("rollover")) != c.rollover || named != (product == elasticInfo) {
				t.Errorf("%s: policy %s, which the template names: %t", c.settings, policy, named)
			}
		}
	}
}

func TestTemplateNamesNoPolicyOnAServerWithoutILM(t *testing.T) {
	for status, want := range map[int]bool{400: false, 410: false, 403: true} {
		server := newFake(t)
		server.answer("PUT /_ilm/policy/event-exporter-kube-events", status, "{}")
		send(t, server.open(t, "dataStream: true, retention: 7d"))
		if named := bytes.Contains(server.only(t, "PUT "+template).Body, []byte("index.lifecycle.name")); named != want {
			t.Errorf("after %d the template names the policy: %t", status, named)
		}
	}
}

func TestISMPolicyIsReplacedOnlyWhenTheRetentionChanges(t *testing.T) {
	const policy = "/_plugins/_ism/policies/event-exporter-kube-events"
	server := newFake(t)
	server.answer(info, 200, openSearchInfo)
	send(t, server.open(t, "dataStream: true, retention: 7d"))
	server.answer("GET "+policy, 200, `{"_seq_no":4,"_primary_term":2,`+string(server.only(t, "PUT "+policy).Body[1:]))
	send(t, server.open(t, "dataStream: true, retention: 7d"))
	server.only(t, "PUT "+policy)
	send(t, server.open(t, "dataStream: true, retention: 9d"))
	if puts := server.got("PUT " + policy); len(puts) != 2 || puts[1].URL.RawQuery != "if_primary_term=2&if_seq_no=4" {
		t.Errorf("%d writes, the last to %s", len(puts), puts[len(puts)-1].URL)
	}
}
