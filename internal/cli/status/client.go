package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/checkpoint"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
)

const (
	requestTimeout = 10 * time.Second
	// checkpointSelector selects the ConfigMaps that a [checkpoint.Store] has created.
	checkpointSelector = "app.kubernetes.io/managed-by=event-exporter"
	maxOthers          = 20
)

// A Location names a checkpoint and its Lease.
type Location struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (l Location) String() string { return l.Namespace + "/" + l.Name }

// A MissingError says that there is no checkpoint at a location.
type MissingError struct {
	Location Location
	// Others are the checkpoints that were found elsewhere.
	Others []Location
}

func (e *MissingError) Error() string {
	if len(e.Others) == 0 {
		return fmt.Sprintf("there is no checkpoint %s: the exporter has not run yet, or -n and --name must say where it is", e.Location)
	}
	var choices strings.Builder
	for _, other := range e.Others {
		fmt.Fprintf(&choices, "\n  -n %s --name %s", other.Namespace, other.Name)
	}
	return fmt.Sprintf("there is no checkpoint %s; these exist:%s", e.Location, &choices)
}

// OthersIn returns the other checkpoints in a namespace. An empty namespace means all namespaces.
func (e *MissingError) OthersIn(namespace string) []Location {
	return slices.DeleteFunc(slices.Clone(e.Others), func(l Location) bool { return namespace != "" && l.Namespace != namespace })
}

// A Client reads one exporter's checkpoint and Lease.
type Client struct {
	API      *kube.Client
	Store    *checkpoint.Store
	Location Location
	// Config says how the exporter should behave. It may be the default config.
	Config *config.Config
}

// Load reads the checkpoint, which must exist.
func (c *Client) Load(ctx context.Context) (checkpoint.State, error) {
	state, err := c.Store.Load(ctx)
	if err == nil && state.Version == 0 {
		err = &MissingError{Location: c.Location, Others: c.findCheckpoints(ctx)}
	}
	return state, err
}

// findCheckpoints searches the client's namespace first. If there is no checkpoint there, it searches all namespaces.
func (c *Client) findCheckpoints(ctx context.Context) (found []Location) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, namespace := range []string{c.Location.Namespace, metav1.NamespaceAll} {
		var list corev1.ConfigMapList
		// The search only improves an error message, so a failed list counts as an empty list.
		_ = c.API.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: checkpointSelector, Limit: maxOthers}, &list)
		for _, item := range list.Items {
			found = append(found, Location{item.Namespace, item.Name})
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}
