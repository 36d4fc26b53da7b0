package enrich

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// discoveryTTL is how long a kind's resource is cached.
const discoveryTTL = 10 * time.Minute

// A resource is where the API serves a kind.
type resource struct {
	group, version, name string
	namespaced           bool
}

// commonKinds holds the kinds that most Events are about. They need no discovery, and the chart grants get on them.
var commonKinds = map[string]*resource{
	"Namespace":               {"", "v1", "namespaces", false},
	"Node":                    {"", "v1", "nodes", false},
	"PersistentVolume":        {"", "v1", "persistentvolumes", false},
	"PersistentVolumeClaim":   {"", "v1", "persistentvolumeclaims", true},
	"Pod":                     {"", "v1", "pods", true},
	"ReplicationController":   {"", "v1", "replicationcontrollers", true},
	"Service":                 {"", "v1", "services", true},
	"Endpoints":               {"", "v1", "endpoints", true},
	"DaemonSet":               {"apps", "v1", "daemonsets", true},
	"Deployment":              {"apps", "v1", "deployments", true},
	"ReplicaSet":              {"apps", "v1", "replicasets", true},
	"StatefulSet":             {"apps", "v1", "statefulsets", true},
	"CronJob":                 {"batch", "v1", "cronjobs", true},
	"Job":                     {"batch", "v1", "jobs", true},
	"HorizontalPodAutoscaler": {"autoscaling", "v2", "horizontalpodautoscalers", true},
	"Ingress":                 {"networking.k8s.io", "v1", "ingresses", true},
	"Lease":                   {"coordination.k8s.io", "v1", "leases", true},
	"PodDisruptionBudget":     {"policy", "v1", "poddisruptionbudgets", true},
}

// isCommon reports whether a kind is in commonKinds. It accepts an empty apiVersion, which the kubelet and the node controller write.
func isCommon(apiVersion, kind string) bool {
	r := commonKinds[kind]
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	return r != nil && (apiVersion == "" || (hasGroup && group == r.group) || (!hasGroup && r.group == ""))
}

// resource finds where a kind is served. An Event may name anything, so apiVersion and kind are validated first.
func (l *recordLookup) resource(apiVersion, kind string) *result {
	if isCommon(apiVersion, kind) {
		return &result{outcome: present, resource: commonKinds[kind]}
	}
	apiVersion = cmp.Or(apiVersion, "v1")
	gv, err := schema.ParseGroupVersion(apiVersion)
	validGroup := gv.Group == "" || validation.IsDNS1123Subdomain(gv.Group) == nil
	if err != nil || !validGroup || !isDNSLabel(gv.Version) || !isDNSLabel(strings.ToLower(kind)) {
		return new(newResult(ignored, discoveryTTL))
	}
	return l.cached("kind\n"+apiVersion+"\n"+kind, nil, func(result) result { return l.discover(gv, kind) })
}

func (l *recordLookup) discover(gv schema.GroupVersion, kind string) result {
	// The strings are cloned, so that the cache keeps no record's buffer alive.
	r := &resource{group: strings.Clone(gv.Group), version: strings.Clone(gv.Version)}
	var served metav1.APIResourceList
	err := l.getJSON(gv.String(), kind, request{path: r.prefix(), accept: acceptJSON}, noPrecheck, &served)
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return l.failedResult(err, kind)
	}
	for _, each := range served.APIResources {
		// A name that is not a DNS label is a subresource, such as pods/log.
		if each.Kind == kind && isDNSLabel(each.Name) && slices.Contains(each.Verbs, "get") {
			r.name, r.namespaced = each.Name, each.Namespaced
			return result{outcome: present, resource: r, expires: time.Now().Add(discoveryTTL)}
		}
	}
	return newResult(ignored, absentTTL)
}

func (r *resource) prefix() string {
	if r.group == "" {
		return "/api/" + r.version
	}
	return "/apis/" + r.group + "/" + r.version
}

// collection returns the path of the objects in a namespace, or in all if namespace is empty.
func (r *resource) collection(namespace string) string {
	if r.namespaced && namespace != "" {
		return r.prefix() + "/namespaces/" + namespace + "/" + r.name
	}
	return r.prefix() + "/" + r.name
}

// PathOf returns where the API serves an object of a common kind.
func PathOf(kind, namespace, name string) (string, error) {
	r := commonKinds[kind]
	if r == nil || !r.mayGet(namespace, name) {
		return "", fmt.Errorf("no %s can have the name %q in the namespace %q; correct them", kind, name, namespace)
	}
	return r.collection(namespace) + "/" + name, nil
}

// mayGet is false for a Secret, and for a name that no object can have.
// Even a Secret's metadata is off limits, because kubectl apply copies the data into an annotation.
func (r *resource) mayGet(namespace, name string) bool {
	isSecret := r.group == "" && r.name == "secrets"
	return !isSecret && isObjectName(name) && (!r.namespaced || isDNSLabel(namespace))
}

// accept chooses the Accept header. A pod is read whole, for the node in its spec. Any other kind is read as metadataOnly.
func (r *resource) accept(metadataOnly string) string {
	if *r == *commonKinds["Pod"] {
		return acceptJSON
	}
	return metadataOnly
}

func isDNSLabel(s string) bool { return validation.IsDNS1123Label(s) == nil }

// isObjectName accepts every name that the least strict kinds, such as ClusterRole, allow.
func isObjectName(s string) bool {
	return s != "" && s != "." && s != ".." && len(s) <= validation.DNS1123SubdomainMaxLength &&
		!strings.ContainsAny(s, "/%") && !strings.ContainsFunc(s, unicode.IsControl)
}
