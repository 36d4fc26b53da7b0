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
	"event-exporter/internal/kube"
)

const (
	requestTimeout = 10 * time.Second
	// managedByUs selects the ConfigMaps that a [checkpoint.Store] has created.
	managedByUs = "app.kubernetes.io/managed-by=event-exporter"
	maxOthers   = 20
)

// A Place names a checkpoint and its Lease.
type Place struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (p Place) String() string { return p.Namespace + "/" + p.Name }

// A MissingError says that there is no checkpoint at a place.
type MissingError struct {
	Place Place
	// Others are the checkpoints that the caller may see elsewhere.
	Others []Place
}

func (e *MissingError) Error() string {
	if len(e.Others) == 0 {
		return fmt.Sprintf("there is no checkpoint %s: the exporter has not run yet, or -n and --name must say where it is", e.Place)
	}
	choices := make([]string, len(e.Others))
	for i, other := range e.Others {
		choices[i] = fmt.Sprintf("\n  -n %s --name %s", other.Namespace, other.Name)
	}
	return fmt.Sprintf("there is no checkpoint %s; these exist:%s", e.Place, strings.Join(choices, ""))
}

// Only returns the one other checkpoint in a namespace, or in any if that is empty, unless there are more or none.
func (e *MissingError) Only(namespace string) (Place, bool) {
	others := slices.DeleteFunc(slices.Clone(e.Others), func(p Place) bool { return namespace != "" && p.Namespace != namespace })
	if len(others) != 1 {
		return Place{}, false
	}
	return others[0], true
}

// Load reads a checkpoint that must exist, and returns the store with which to change it.
func Load(ctx context.Context, api *kube.Client, at Place) (*checkpoint.Store, checkpoint.State, error) {
	store := checkpoint.NewStore(api, at.Namespace, at.Name)
	state, err := store.Load(ctx)
	if err == nil && state.Version == 0 {
		err = &MissingError{Place: at, Others: search(ctx, api, at.Namespace)}
	}
	return store, state, err
}

// search looks in one namespace and, if that has none, in all.
func search(ctx context.Context, api *kube.Client, namespace string) (found []Place) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, namespace := range []string{namespace, metav1.NamespaceAll} {
		var list corev1.ConfigMapList
		if api.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: managedByUs, Limit: maxOthers}, &list) == nil && len(list.Items) > 0 {
			for _, item := range list.Items {
				found = append(found, Place{item.Namespace, item.Name})
			}
			break
		}
	}
	return found
}
