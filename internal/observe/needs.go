package observe

import (
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"event-exporter/internal/story"
)

// A resource is a kind of object, as the API server's paths and roles name it.
type resource struct{ kind, name, apiVersion string }

func resourceOf(kind string) resource {
	r := resource{kind, strings.ToLower(kind) + "s", "apps/v1"}
	if kind == "Pod" || kind == "Event" || kind == story.Node {
		r.apiVersion = "v1"
	}
	return r
}

var workloadKinds = []string{story.Deployment, story.StatefulSet, story.DaemonSet}

// watchesNodes is false for a list of namespaces, because no Role can grant nodes.
func (c Config) watchesNodes(namespace string) bool { return c.Recoveries.Enabled && namespace == "" }

// A Need is the permissions that the feature under one key of the config uses.
type Need struct {
	Key         string
	Permissions []authorizationv1.ResourceAttributes
}

// Needs returns what each feature that is on needs in a namespace, or in all.
func (c Config) Needs(namespace string) (needs []Need) {
	add := func(key string, watched, listed []string) {
		need := Need{Key: key}
		allow := func(kind string, verbs ...string) {
			for _, verb := range verbs {
				r := resourceOf(kind)
				group, _ := path.Split(r.apiVersion)
				need.Permissions = append(need.Permissions,
					authorizationv1.ResourceAttributes{Namespace: namespace, Group: strings.TrimSuffix(group, "/"), Resource: r.name, Verb: verb})
			}
		}
		for _, kind := range watched {
			allow(kind, "list", "watch")
		}
		for _, kind := range listed {
			allow(kind, "list")
		}
		allow("Event", "create")
		needs = append(needs, need)
	}
	if c.Terminations.Enabled {
		add("terminations", []string{"Pod"}, nil)
	}
	if c.Rollouts.Enabled {
		add("rollouts", workloadKinds, []string{"ReplicaSet", "ControllerRevision"})
	}
	if c.watchesNodes(namespace) {
		add("recoveries", append([]string{story.Node}, workloadKinds...), nil)
	} else if c.Recoveries.Enabled {
		add("recoveries", workloadKinds, nil)
	}
	return needs
}
