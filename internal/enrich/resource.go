package enrich

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// discoveryTTL is how long a kind is believed to stay where it is.
const discoveryTTL = 10 * time.Minute

// A resource is where the API serves a kind.
type resource struct {
	group, version, name string
	namespaced           bool
}

// common holds the kinds that most Events are about. They need no discovery, and the chart grants get on them.
var common = map[string]*resource{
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

// isCommon takes an empty apiVersion too, which the kubelet and the node controller write.
func isCommon(apiVersion, kind string) bool {
	r := common[kind]
	group, _, grouped := strings.Cut(apiVersion, "/")
	return r != nil && (apiVersion == "" || (grouped && group == r.group) || (!grouped && r.group == ""))
}

// resource finds where a kind is served. An Event may name anything, so both names are checked first.
func (s *search) resource(apiVersion, kind string) *entry {
	if isCommon(apiVersion, kind) {
		return &entry{outcome: present, resource: common[kind]}
	}
	if apiVersion == "" {
		apiVersion = "v1"
	}
	gv, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || !isLabel(gv.Version) || !isLabel(strings.ToLower(kind)) ||
		(gv.Group != "" && validation.IsDNS1123Subdomain(gv.Group) != nil) {
		return new(lasting(ignored, discoveryTTL))
	}
	return s.through("kind\n"+apiVersion+"\n"+kind, nil, func(entry) entry { return s.discover(gv, kind) })
}

func (s *search) discover(gv schema.GroupVersion, kind string) entry {
	r := &resource{group: strings.Clone(gv.Group), version: strings.Clone(gv.Version)}
	var served metav1.APIResourceList
	if err := s.ask(gv.String(), kind, request{path: r.prefix(), accept: acceptJSON}, into(&served)); err != nil && !hasStatus(err, http.StatusNotFound) {
		return s.noteFailure(s.ctx, err, kind)
	}
	for _, each := range served.APIResources {
		// A name that is no label is a subresource, such as pods/log.
		if each.Kind == kind && isLabel(each.Name) && slices.Contains(each.Verbs, "get") {
			r.name, r.namespaced = each.Name, each.Namespaced
			return entry{outcome: present, resource: r, expires: time.Now().Add(discoveryTTL)}
		}
	}
	return lasting(ignored, absentTTL)
}

func (r *resource) prefix() string {
	if r.group == "" {
		return "/api/" + r.version
	}
	return "/apis/" + r.group + "/" + r.version
}

// path is where one object is served, unless no object can have that name, or it is a Secret.
// Even a Secret's metadata is off limits: kubectl apply copies the data into an annotation.
func (r *resource) path(namespace, name string) (string, bool) {
	if (r.group == "" && r.name == "secrets") || !isName(name) || (r.namespaced && !isLabel(namespace)) {
		return "", false
	}
	return r.collection(namespace) + "/" + url.PathEscape(name), true
}

func (r *resource) collection(namespace string) string {
	if r.namespaced {
		return r.prefix() + "/namespaces/" + namespace + "/" + r.name
	}
	return r.prefix() + "/" + r.name
}

// isPod marks the one kind whose spec is of use. Of any other, only the metadata is asked for.
func (r *resource) isPod() bool { return *r == *common["Pod"] }

func isLabel(s string) bool { return validation.IsDNS1123Label(s) == nil }

// isName is as lax as the laxest kinds, such as ClusterRole.
func isName(s string) bool {
	return s != "" && s != "." && s != ".." && len(s) <= validation.DNS1123SubdomainMaxLength &&
		!strings.ContainsAny(s, "/%") && !strings.ContainsFunc(s, unicode.IsControl)
}
