package cli

import (
	"fmt"
	"slices"
	"strings"

	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/config"
)

// A clusterChoice holds the flags of a command that treats past records as its config's own.
type clusterChoice struct {
	name string
	all  bool
}

func (f *clusterChoice) addFlags(c *command) {
	c.Flags().StringVar(&f.name, "cluster", "", "only the records of the cluster with this `name`; for a shared archive, by default the config's")
	c.Flags().BoolVar(&f.all, "all-clusters", false, "take every cluster of a shared archive")
	c.MarkFlagsMutuallyExclusive("cluster", "all-clusters")
}

// choose returns the cluster to read, or "" for all. The archive may be nil.
func (f *clusterChoice) choose(c *command, cfg *config.Config, a *archive.Archive) (string, error) {
	if f.name != "" || f.all || a == nil {
		return f.name, nil
	}
	clusters, err := a.Clusters(c.Context())
	switch {
	case err != nil || len(clusters) <= 1:
		return "", err
	case slices.Contains(clusters, cfg.ClusterName):
		return cfg.ClusterName, nil
	}
	return "", usageError{fmt.Errorf("the archive is shared, and the config's clusterName names none of its clusters; pass --all-clusters, or --cluster with one of: %s",
		output.Sanitize(strings.Join(clusters, ", ")))}
}
