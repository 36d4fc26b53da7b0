package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"event-exporter/checkpoint"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/status"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
)

const serviceAccountPrefix = "system:serviceaccount:"

type clusterChecker struct {
	config *config.Config
	// namespace holds the checkpoint and the Leases.
	namespace string
	api       *kube.Client
	store     *checkpoint.Store
}

func checkCluster(ctx context.Context, o Options) []Result {
	api := kube.Dedicated(o.Cluster.Config)
	api.Timeout = o.Config.Source.Timeout
	if o.As != "" {
		api.Impersonate = rest.ImpersonationConfig{UserName: o.As}
	}
	if account, ok := strings.CutPrefix(o.As, serviceAccountPrefix); ok {
		// A pod runs in its ServiceAccount's namespace.
		o.Cluster.Namespace, _, _ = strings.Cut(account, ":")
	}
	c := &clusterChecker{config: o.Config, namespace: o.Config.Checkpoint.NamespaceIn(o.Cluster)}
	server, err := c.connect(ctx, api)
	if err != nil {
		return []Result{{"API server", Fail, fmt.Sprintf("%s: %v", api.Host, err), serverCure(err, o.As)}}
	}

	var probes []probe
	for _, r := range c.requirements() {
		probes = append(probes, func(ctx context.Context) []Result { return []Result{c.checkRequirement(ctx, r)} })
	}
	namespaces := append([]string{c.namespace}, o.Config.Source.Namespaces...)
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		probes = append(probes, func(ctx context.Context) []Result { return c.checkNamespace(ctx, namespace) })
	}
	return append([]Result{{Check: "API server", Status: OK, Detail: server}}, runAll(ctx, append(probes, c.checkCheckpoint))...)
}

// connect makes the client. It returns the server's address and version, and the user that the server sees.
func (c *clusterChecker) connect(ctx context.Context, api *rest.Config) (string, error) {
	client, err := kube.NewClient(api)
	if err != nil {
		return "", err
	}
	c.api = client
	c.store, err = checkpoint.NewStoreForConfig(api, c.namespace, c.config.Checkpoint.Name)
	if err != nil {
		return "", err
	}
	answer := c.api.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").MaxRetries(0).Do(ctx)
	if err := answer.Error(); err != nil {
		return "", err
	}
	body, _ := answer.Raw() // the error was checked above
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil || info.GitVersion == "" {
		return "", errors.New("what answers is not a Kubernetes API server")
	}
	server := fmt.Sprintf("%s is %s", api.Host, info.GitVersion)
	// Servers before 1.28 have no SelfSubjectReview.
	if self, err := c.api.SubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}); err == nil {
		server += "; checking as " + self.Status.UserInfo.Username
	}
	return server, nil
}

func serverCure(err error, as string) string {
	switch {
	case apierrors.IsUnauthorized(err):
		return "renew the credentials, which it does not accept"
	case apierrors.IsForbidden(err) && as != "":
		return "--as needs the verb impersonate, so use an administrator's kubeconfig"
	default:
		return "correct the kubeconfig or --context, or make the server reachable from here"
	}
}

func (c *clusterChecker) checkNamespace(ctx context.Context, namespace string) []Result {
	name := "namespace " + namespace
	key := "checkpoint.namespace"
	watched := slices.Contains(c.config.Source.Namespaces, namespace)
	if watched {
		key = "source.namespaces"
	}
	switch _, err := c.api.Namespaces().Get(ctx, namespace); {
	case err == nil:
		return []Result{{Check: name, Status: OK, Detail: "exists"}}
	case apierrors.IsNotFound(err):
		return []Result{{name, Fail, "does not exist", "create it, or correct " + key}}
	case !apierrors.IsForbidden(err):
		return []Result{{name, Fail, err.Error(), "try again"}}
	case watched:
		return []Result{{name, Warn, "may not be read, so a typo in its name would go unseen", "grant get on namespaces"}}
	}
	return nil
}

func (c *clusterChecker) checkCheckpoint(ctx context.Context) []Result {
	const name = "checkpoint"
	configMap := fmt.Sprintf("ConfigMap %s/%s", c.namespace, c.config.Checkpoint.Name)
	state, err := c.store.Load(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return []Result{{name, Fail, configMap + " may not be read", "grant get on it"}}
	case err != nil:
		return []Result{{name, Fail, err.Error(), ""}} // the store's errors already say how to fix them
	case state.Version == 0:
		return []Result{{name, OK, configMap + " is not there yet; the exporter will create it", ""}}
	}
	results := []Result{{name, OK, configMap + " is readable, and holds " + output.Count(len(state.Sinks), "sink"), ""}}
	if state.Spool == nil {
		return results
	}
	spool := Result{Check: "leader's spool", Status: OK}
	var trouble bool
	if spool.Detail, trouble = status.DescribeSpool(state.Spool, c.store.Now()); trouble {
		spool.Status = Warn
	}
	return append(results, spool)
}
