package check

import (
	"slices"
	"testing"
)

func TestEachResourceAndEachSetOfVerbsIsNamedOnce(t *testing.T) {
	permissions := slices.Concat(
		withVerbs(permission{Resource: "namespaces"}, "list", "watch"),
		withVerbs(permission{Resource: "pods"}, "get", "list"),
		withVerbs(permission{Resource: "jobs", Group: "batch"}, "get"),
		withVerbs(permission{Resource: "configmaps", Name: "a"}, "get"),
		withVerbs(permission{Resource: "namespaces"}, "get"),
	)
	want := "list, watch, get namespaces and get, list pods and get jobs.batch, configmaps/a"
	if got := describe(permissions); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
