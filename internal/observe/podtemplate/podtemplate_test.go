package podtemplate_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"event-exporter/internal/observe/podtemplate"
)

func TestADiffNamesEachChange(t *testing.T) {
	app := func(fields string) string { return "{spec: {containers: [{name: app, " + fields + "}]}}" }
	for _, c := range [][3]string{
		{app("image: 'r.example:5000/a:1.8.2', env: [{name: MB, value: '1'}], resources: {limits: {memory: 512Mi}}"),
			app("image: 'r.example:5000/a:1.9.0', env: [{name: MB, value: '2'}], resources: {limits: {memory: 256Mi}, requests: {cpu: 1m}}"),
			"image of app 1.8.2 -> 1.9.0; memory limit of app 512Mi -> 256Mi; cpu request of app none -> 1m; env MB changed"},
		{app("image: a"), app("image: 'a:2'"), "image of app a -> a:2"},
		{app("image: 'r/a:1'"), app("image: 'r/b:1'"), "image of app r/a:1 -> r/b:1"},
		{app("image: 'a@sha256:" + strings.Repeat("a", 64) + "'"), app("image: 'a@sha256:" + strings.Repeat("b", 64) + "'"), "image of app sha256:aaaaaaaaaaaa -> sha256:bbbbbbbbbbbb"},
		{app("args: [a], livenessProbe: {periodSeconds: 10, exec: {command: [a]}}"), app("livenessProbe: {periodSeconds: 1, exec: {command: [b]}}"),
			"livenessProbe.periodSeconds of app 10 -> 1; args of app removed; livenessProbe.exec of app changed"},
		{app("envFrom: [{configMapRef: {name: a-1}}], env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: a}}}]"),
			app("envFrom: [{configMapRef: {name: a-2}}], env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: b}}}]"),
			"envFrom of app ConfigMap a-1 -> ConfigMap a-2; env P changed"},
		{app("env: [{name: A}, {name: B}]"), app("env: [{name: B}, {name: A}]"), "env of app changed"},
		{"{spec: {volumes: [{name: tls, secret: {secretName: old}}], containers: [{name: a}]}}",
			"{spec: {volumes: [{name: tls, projected: {sources: [{secret: {name: new}}]}}], containers: [{name: b, image: i}], later: secret}}",
			"container a removed; container b added, with image i; volume tls Secret old -> Secret new; later added"},
		{"{metadata: {labels: {pod-template-hash: a}}}", "{metadata: {labels: {pod-template-hash: b}, annotations: {kubectl.kubernetes.io/restartedAt: now}}}", "restarted"},
	} {
		before, _ := yaml.YAMLToJSON([]byte(c[0]))
		after, _ := yaml.YAMLToJSON([]byte(c[1]))
		if got := podtemplate.Diff(before, after); got != c[2] {
			t.Errorf("got  %s\nwant %s", got, c[2])
		}
	}
}

// allowed fits the paths of the values that may be shown, and of the names that make up a path.
var allowed = regexp.MustCompile(`Containers\.(Name|Image|Env\.Name)$|Volumes\.Name$|ImagePullSecrets\.|Resources\.(Limits|Requests)$|` +
	`Probe\.\w+(Seconds|Threshold)$|\.(ConfigMap|Secret)(Ref|KeyRef)?\.(LocalObjectReference\.Name|SecretName)$`)

// plant sets every value below v. The one at the path changed gets another marker.
func plant(v reflect.Value, path, changed string, leaves *[]string) {
	switch v.Kind() { //nolint:exhaustive // the default takes the rest
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		plant(v.Elem(), path, changed, leaves)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		plant(v.Index(0), path, changed, leaves)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Name != "ManagedFields" && field.Name != "Format" && field.Type.Name() != "Type" {
				plant(value, path+"."+field.Name, changed, leaves)
			}
		}
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		plant(value, path, changed, leaves)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key").Convert(v.Type().Key()), value)
	default:
		*leaves = append(*leaves, path)
		// A CSI volume's or a Ceph volume's secretRef is not on the list.
		isAllowed, n := allowed.MatchString(path) && !regexp.MustCompile(`VolumeSource\.\w+\.SecretRef`).MatchString(path), 0
		if path == changed {
			n = 1
		}
		switch {
		case v.Kind() == reflect.String && isAllowed:
			v.SetString(fmt.Sprint("shown", n))
		case v.Kind() == reflect.String:
			v.SetString(fmt.Sprint("4242", n))
		case v.CanInt() && !isAllowed:
			v.SetInt(int64(42420 + n))
		}
	}
}

func TestNoValueOutsideTheAllowListIsShown(t *testing.T) {
	var leaves []string
	template := func(changed string) json.RawMessage {
		var spec corev1.PodTemplateSpec
		leaves = nil
		plant(reflect.ValueOf(&spec).Elem(), "", changed, &leaves)
		data, err := json.Marshal(spec)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	base, bare := template(""), json.RawMessage(`{"spec": {"containers": [{"name": "shown0"}], "initContainers": [{"name": "shown0"}]}}`)
	texts := []string{podtemplate.Images(base), podtemplate.Diff(nil, base), podtemplate.Diff(base, nil), podtemplate.Diff(bare, base), podtemplate.Diff(base, bare)}
	for _, path := range leaves {
		texts = append(texts, podtemplate.Diff(base, template(path)))
	}
	if markers := strings.Count(string(base), "4242"); markers < 400 {
		t.Fatalf("only %d markers are planted", markers)
	}
	for _, text := range texts {
		if strings.Contains(text, "4242") || len(text) > 950 {
			t.Errorf("got %s", text)
		}
	}
}

func FuzzADiffIsShort(f *testing.F) {
	f.Add(`{"spec": {"containers": [{"name": "a", "image": "a:1"}]}}`, `{"spec": {"containers": [{"name": "a", "image": "b/@"}], "volumes": 3}}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		if text := podtemplate.Diff([]byte(before), []byte(after)); text == "" || len(text) > 950 {
			t.Errorf("got %q", text)
		}
	})
}
