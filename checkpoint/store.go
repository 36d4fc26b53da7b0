package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"event-exporter/internal/kube"
)

const (
	key            = "checkpoint.json"
	requestTimeout = 10 * time.Second
)

var (
	// ErrUnusable marks a ConfigMap that must be neither used nor overwritten.
	ErrUnusable = errors.New("the checkpoint cannot be used")
	// ErrConflict says that the ConfigMap changed, came or went since it was loaded.
	ErrConflict = errors.New("the checkpoint was changed by someone else")
)

// A Store keeps a state in a ConfigMap. It is not safe for concurrent use.
type Store struct {
	client          kube.Resource[corev1.ConfigMap]
	clock           *kube.Clock
	namespace, name string
	// loaded is the ConfigMap as last seen, on which the next write depends. It is nil if there was none.
	loaded *corev1.ConfigMap
}

// NewStoreForConfig returns the store of one ConfigMap. It uses no network.
func NewStoreForConfig(config *rest.Config, namespace, name string) (*Store, error) {
	client, err := kube.NewClient(kube.Dedicated(config))
	if err != nil {
		return nil, err
	}
	return &Store{client: client.ConfigMaps(namespace), clock: client.Clock, namespace: namespace, name: name}, nil
}

// Now returns the API server's time, as the store's last request has shown it.
func (s *Store) Now() time.Time { return s.clock.Now() }

// Load returns the stored state, whose Version is zero if there is none. A failed read is an error, never an empty state.
func (s *Store) Load(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := s.client.Get(ctx, s.name)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		s.loaded = nil
		return State{}, nil
	}
	if err != nil {
		return State{}, kube.Explain(err, "get", "configmaps", s.namespace)
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(found.Data)), maps.Keys(found.BinaryData))
	data, present := found.Data[key]
	if len(keys) > 1 || (len(keys) == 1 && !present) {
		slices.Sort(keys)
		return State{}, fmt.Errorf("%w: ConfigMap %s/%s holds other data (keys %q); give checkpoint.name a name of its own",
			ErrUnusable, s.namespace, s.name, keys)
	}
	var state State
	if present {
		state, err = decode([]byte(data))
		if err != nil {
			return State{}, fmt.Errorf("%w: ConfigMap %s/%s is left as it is, because %w. To start every sink anew, delete the ConfigMap",
				ErrUnusable, s.namespace, s.name, err)
		}
	}
	s.loaded = found
	return state, nil
}

// Save writes the state, on the condition that the ConfigMap is as it was last loaded or saved.
func (s *Store) Save(ctx context.Context, state State) error {
	data, err := state.encode()
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	verb := "update"
	next := s.loaded.DeepCopy()
	if next != nil {
		next.Data = map[string]string{key: string(data)}
		next, err = s.client.Update(ctx, s.name, next)
	} else {
		verb = "create"
		meta := metav1.ObjectMeta{Name: s.name, Labels: map[string]string{"app.kubernetes.io/managed-by": "event-exporter"}}
		next, err = s.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{key: string(data)}})
	}
	switch {
	case err == nil:
		s.loaded = next
		return nil
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), s.loaded != nil && apierrors.IsNotFound(err):
		return ErrConflict
	default:
		return kube.Explain(err, verb, "configmaps", s.namespace)
	}
}
