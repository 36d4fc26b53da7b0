package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/config"
	"event-exporter/internal/enrich"
)

type permission = authorizationv1.ResourceAttributes

// A need is the permissions that one part of the exporter uses in one namespace, or in all.
type need struct {
	part, namespace string
	permissions     []permission
	// lack is the status if one is missing, and then says what would follow or what else can be done.
	lack Status
	then string
	// listsOnlyHelp says that get is enough for the part to work.
	listsOnlyHelp bool
}

func (c *cluster) needs() (needs []need) {
	for _, scope := range c.config.Source.Scopes() {
		events := verbs(permission{Namespace: scope.Namespace, Resource: "events"}, "list", "watch")
		needs = append(needs, need{part: "Events", namespace: scope.Namespace, permissions: events, lack: Fail})
	}
	name := c.config.Checkpoint.Name
	needs = append(needs, need{part: "checkpoint", namespace: c.namespace, permissions: c.toKeep("", "configmaps", name), lack: Fail})
	if election := c.config.LeaderElection; election.Enabled {
		leases := c.toKeep(coordinationv1.GroupName, "leases", name)
		for n := range election.Deputies {
			seat := permission{Namespace: c.namespace, Group: coordinationv1.GroupName, Resource: "leases", Name: fmt.Sprintf("%s-deputy-%d", name, n)}
			leases = append(leases, verbs(seat, "get", "update", "watch")...)
		}
		needs = append(needs, need{part: "election", namespace: c.namespace, permissions: leases, lack: Fail})
	}
	if c.config.Enrich.Enabled {
		for _, scope := range c.config.Source.Scopes() {
			needs = append(needs, c.toEnrich(scope.Namespace))
		}
	}
	return needs
}

func verbs(p permission, verbs ...string) (permissions []permission) {
	for _, p.Verb = range verbs {
		permissions = append(permissions, p)
	}
	return permissions
}

// toKeep asks for create without the name, as the API server does.
func (c *cluster) toKeep(group, resource, name string) []permission {
	kind := permission{Namespace: c.namespace, Group: group, Resource: resource}
	object := kind
	object.Name = name
	return append(verbs(kind, "create"), verbs(object, "get", "update")...)
}

func (c *cluster) toEnrich(namespace string) need {
	n := need{part: "enrichment", namespace: namespace, lack: Warn, then: ", or some records go unenriched", listsOnlyHelp: true}
	if i := slices.IndexFunc(c.config.EnabledSinks(), func(s *config.Sink) bool { return s.Rules.MayHold() }); i >= 0 {
		n.lack, n.then = Fail, fmt.Sprintf(", or sink %s waits for lookups (see onUnenriched)", c.config.EnabledSinks()[i].Name)
	}
	for _, lookup := range enrich.Needs(c.config.Enrich) {
		p := permission{Namespace: namespace, Verb: lookup.Verb, Group: lookup.Group, Resource: lookup.Resource}
		switch {
		case namespace == "" || !lookup.ClusterScoped:
		case p.Resource == "namespaces" && p.Verb == "get":
			p.Name = namespace
		case p.Verb == "get" && namespace == metav1.NamespaceDefault:
			p.Namespace = "" // Events about what is in no namespace are kept there
		default:
			continue // a Role cannot grant it, and enrichment does without
		}
		n.permissions = append(n.permissions, p)
	}
	return n
}

func (c *cluster) checkNeed(ctx context.Context, n need) Result {
	name := "access: " + n.part
	var missing []permission
	for _, p := range n.permissions {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &p}}
		answer, err := c.api.AccessReviews().Create(ctx, review)
		if err != nil {
			return Result{name, Fail, "cannot ask the API server: " + err.Error(), "every signed-in user may ask, so see to the credentials"}
		}
		if !answer.Status.Allowed {
			missing = append(missing, p)
		}
	}
	where, role := " in all namespaces", "a ClusterRole"
	if n.namespace != "" {
		where = " in namespace " + n.namespace
		if !slices.ContainsFunc(missing, func(p permission) bool { return p.Namespace == "" }) {
			role = "a Role there"
		}
	}
	const mostToList = 3
	switch {
	case len(missing) > 0 && n.listsOnlyHelp && !slices.ContainsFunc(missing, func(p permission) bool { return p.Verb == "get" }):
		return Result{name, Warn, "may not " + phrase(missing) + where, "grant that with " + role + ", or each object costs a request of its own"}
	case len(missing) > 0:
		return Result{name, n.lack, "may not " + phrase(missing) + where, "grant that with " + role + n.then}
	case len(n.permissions) > mostToList:
		return Result{Check: name, Status: OK, Detail: fmt.Sprintf("has all %d permissions%s", len(n.permissions), where)}
	default:
		return Result{Check: name, Status: OK, Detail: "may " + phrase(n.permissions) + where}
	}
}

// phrase names each resource once, and each set of verbs once: "list, watch namespaces and get pods, jobs.batch".
func phrase(permissions []permission) string {
	var byResource, byVerbs groups
	for _, p := range permissions {
		resource := strings.TrimSuffix(p.Resource+"."+p.Group, ".")
		byResource.add(strings.TrimSuffix(resource+"/"+p.Name, "/"), p.Verb)
	}
	for _, g := range byResource {
		byVerbs.add(strings.Join(g.members, ", "), g.key)
	}
	var parts []string
	for _, g := range byVerbs {
		parts = append(parts, g.key+" "+strings.Join(g.members, ", "))
	}
	return strings.Join(parts, " and ")
}

type group struct {
	key     string
	members []string
}

// groups keeps its keys in the order in which they came.
type groups []group

func (gs *groups) add(key, member string) {
	if i := slices.IndexFunc(*gs, func(g group) bool { return g.key == key }); i >= 0 {
		(*gs)[i].members = append((*gs)[i].members, member)
	} else {
		*gs = append(*gs, group{key, []string{member}})
	}
}
