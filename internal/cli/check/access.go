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
	"event-exporter/internal/spool/replica"
)

type permission = authorizationv1.ResourceAttributes

// A requirement lists the permissions that one part of the exporter uses, in one namespace or in all.
type requirement struct {
	part, namespace string
	permissions     []permission
	// ifMissing is the status when a permission is missing, and consequence says what happens then.
	ifMissing   Status
	consequence string
	// getSuffices means that the part works with the verb get alone. The other verbs only save requests.
	getSuffices bool
}

func (c *clusterChecker) requirements() (all []requirement) {
	for _, scope := range c.config.Source.Scopes() {
		events := withVerbs(permission{Namespace: scope.Namespace, Resource: "events"}, "list", "watch")
		all = append(all, requirement{part: "Events", namespace: scope.Namespace, permissions: events, ifMissing: Fail})
	}
	name := c.config.Checkpoint.Name
	all = append(all, requirement{part: "checkpoint", namespace: c.namespace, permissions: c.ownerPermissions("", "configmaps", name), ifMissing: Fail})
	if election := c.config.LeaderElection; election.Enabled {
		leases := c.ownerPermissions(coordinationv1.GroupName, "leases", name)
		for i := range election.Deputies {
			deputyLease := permission{Namespace: c.namespace, Group: coordinationv1.GroupName, Resource: "leases", Name: fmt.Sprintf("%s-deputy-%d", name, i)}
			leases = append(leases, withVerbs(deputyLease, "get", "update", "watch")...)
		}
		all = append(all, requirement{part: "election", namespace: c.namespace, permissions: leases, ifMissing: Fail})
	}
	if c.config.Replicates() {
		all = append(all, requirement{
			part: "replication", namespace: c.namespace, permissions: c.ownerPermissions("", "configmaps", replica.RosterName(name)),
			ifMissing: Warn, consequence: ", or the spool is not copied",
		})
	}
	if c.config.Enrich.Enabled {
		for _, scope := range c.config.Source.Scopes() {
			all = append(all, c.enrichmentRequirement(scope.Namespace))
		}
	}
	for _, scope := range c.config.Source.Scopes() {
		for _, feature := range c.config.Observe().Needs(scope.Namespace) {
			all = append(all, requirement{
				part: feature.Key, namespace: scope.Namespace, permissions: feature.Permissions,
				ifMissing: Fail, consequence: ", or set " + feature.Key + ".enabled to false",
			})
		}
	}
	return all
}

func withVerbs(p permission, verbs ...string) (permissions []permission) {
	for _, verb := range verbs {
		p.Verb = verb
		permissions = append(permissions, p)
	}
	return permissions
}

// ownerPermissions lists the permissions to create and update one object. The API server authorizes a create without the name.
func (c *clusterChecker) ownerPermissions(group, resource, name string) []permission {
	kind := permission{Namespace: c.namespace, Group: group, Resource: resource}
	object := kind
	object.Name = name
	return append(withVerbs(kind, "create"), withVerbs(object, "get", "update")...)
}

func (c *clusterChecker) enrichmentRequirement(namespace string) requirement {
	r := requirement{part: "enrichment", namespace: namespace, ifMissing: Warn, consequence: ", or some records go unenriched", getSuffices: true}
	enabled := c.config.EnabledSinks()
	if i := slices.IndexFunc(enabled, func(s *config.Sink) bool { return s.Rules.MayHold() }); i >= 0 {
		r.ifMissing = Fail
		r.consequence = fmt.Sprintf(", or sink %s waits for lookups (see onUnenriched)", enabled[i].Name)
	}
	for _, lookup := range enrich.Needs(c.config.Enrich) {
		p := permission{Namespace: namespace, Verb: lookup.Verb, Group: lookup.Group, Resource: lookup.Resource}
		switch {
		case namespace == "" || !lookup.ClusterScoped: // p is already right
		case p.Resource == "namespaces" && p.Verb == "get":
			p.Name = namespace
		case p.Verb == "get" && namespace == metav1.NamespaceDefault:
			p.Namespace = "" // Events about cluster-scoped objects are kept in the default namespace
		default:
			continue // a Role cannot grant this permission, and enrichment works without it
		}
		r.permissions = append(r.permissions, p)
	}
	return r
}

func (c *clusterChecker) checkRequirement(ctx context.Context, r requirement) Result {
	name := "access: " + r.part
	var missing []permission
	for _, p := range r.permissions {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &p}}
		answer, err := c.api.AccessReviews().Create(ctx, review)
		if err != nil {
			return Result{name, Fail, "cannot ask the API server: " + err.Error(), "every signed-in user may ask, so see to the credentials"}
		}
		if !answer.Status.Allowed {
			missing = append(missing, p)
		}
	}
	where := " in all namespaces"
	role := "a ClusterRole"
	if r.namespace != "" {
		where = " in namespace " + r.namespace
		if !slices.ContainsFunc(missing, func(p permission) bool { return p.Namespace == "" }) {
			role = "a Role there"
		}
	}
	const mostToList = 3
	lacksGet := slices.ContainsFunc(missing, func(p permission) bool { return p.Verb == "get" })
	switch {
	case len(missing) > 0 && r.getSuffices && !lacksGet:
		return Result{name, Warn, "may not " + describe(missing) + where, "grant that with " + role + ", or each object costs a request of its own, and silences are slow"}
	case len(missing) > 0:
		return Result{name, r.ifMissing, "may not " + describe(missing) + where, "grant that with " + role + r.consequence}
	case len(r.permissions) > mostToList:
		return Result{Check: name, Status: OK, Detail: fmt.Sprintf("has all %d permissions%s", len(r.permissions), where)}
	default:
		return Result{Check: name, Status: OK, Detail: "may " + describe(r.permissions) + where}
	}
}

// describe names each resource once, and each set of verbs once: "list, watch namespaces and get pods, jobs.batch".
func describe(permissions []permission) string {
	var resources []string
	verbs := map[string][]string{}
	for _, p := range permissions {
		resource := strings.TrimSuffix(p.Resource+"."+p.Group, ".")
		resource = strings.TrimSuffix(resource+"/"+p.Name, "/")
		if verbs[resource] == nil {
			resources = append(resources, resource)
		}
		verbs[resource] = append(verbs[resource], p.Verb)
	}
	var parts []string
	for _, resource := range resources {
		prefix := strings.Join(verbs[resource], ", ") + " "
		if i := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, prefix) }); i >= 0 {
			parts[i] += ", " + resource
		} else {
			parts = append(parts, prefix+resource)
		}
	}
	return strings.Join(parts, " and ")
}
