package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// A completion makes at most one request. These limits keep it short, because a person is waiting at the prompt.
const (
	completionTimeout = 3 * time.Second
	completionLimit   = 2000
)

// complete registers the values that a shell offers for a flag. After an error the functions below offer nothing.
func (c *command) complete(flag string, values func() []string) {
	_ = c.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return values(), cobra.ShellCompDirectiveNoFileComp
	}) // fails only for an unknown flag
}

func (c *command) sinkNames() []string {
	cfg, err := c.loadConfig(true)
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(cfg.Sinks))
}

func (c *command) contextNames() []string {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil
	kubeconfig, err := rules.Load()
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(kubeconfig.Contexts))
}

func (c *command) namespaceNames() (names []string) {
	_, api, err := c.newKubeClient()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Context(), completionTimeout)
	defer cancel()
	var list corev1.NamespaceList
	if err := api.Namespaces().List(ctx, metav1.ListOptions{Limit: completionLimit}, &list); err != nil {
		return nil
	}
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names
}
