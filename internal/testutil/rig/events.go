package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NewEvent returns an Event such as a kubelet writes about the Pod of the same name.
func NewEvent(namespace, name string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: name},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name},
		Type:           corev1.EventTypeWarning,
		Reason:         "BackOff",
		Message:        fmt.Sprintf("Back-off restarting failed container app in pod %s_%s", name, namespace),
		Source:         corev1.EventSource{Component: "kubelet", Host: "node-a"},
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}
}

// Emit creates n Events with new names, and returns them in key order.
func (c *Cluster) Emit(t TB, namespace string, n int) []*corev1.Event {
	t.Helper()
	events := make([]*corev1.Event, n)
	for i := range events {
		events[i] = NewEvent(namespace, fmt.Sprintf("pod-%07d", c.serial.Add(1)))
	}
	return c.Create(t, events...)
}

// Create creates the Events, several at a time, and returns them as stored.
func (c *Cluster) Create(t TB, events ...*corev1.Event) []*corev1.Event {
	t.Helper()
	return writeAll(t, events, func(ctx context.Context, e *corev1.Event) (*corev1.Event, error) {
		return c.Client.CoreV1().Events(e.Namespace).Create(ctx, e, metav1.CreateOptions{})
	})
}

// Recur raises each Event's count by one, and returns the new versions.
func (c *Cluster) Recur(t TB, events ...*corev1.Event) []*corev1.Event {
	t.Helper()
	return writeAll(t, events, func(ctx context.Context, e *corev1.Event) (*corev1.Event, error) {
		next := e.DeepCopy()
		next.ResourceVersion = ""
		next.Count++
		next.LastTimestamp = metav1.Now()
		return c.Client.CoreV1().Events(e.Namespace).Update(ctx, next, metav1.UpdateOptions{})
	})
}

// Delete deletes the Events that still exist.
func (c *Cluster) Delete(t TB, events ...*corev1.Event) {
	t.Helper()
	writeAll(t, events, func(ctx context.Context, e *corev1.Event) (*corev1.Event, error) {
		err := c.Client.CoreV1().Events(e.Namespace).Delete(ctx, e.Name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return e, err
	})
}

// Events lists the Events in a namespace, or in all if it is empty.
func (c *Cluster) Events(t TB, namespace string) []*corev1.Event {
	t.Helper()
	list, err := c.Client.CoreV1().Events(namespace).List(context.Background(), metav1.ListOptions{})
	must(t, err)
	return pointers(list.Items)
}

// Samples returns the Events in event/testdata, ready to be created.
func Samples(t TB) []*corev1.Event {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(Root(t), "event", "testdata", "*.json"))
	must(t, err)
	var events []*corev1.Event
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		var list corev1.EventList
		must(t, json.Unmarshal(data, &list))
		events = append(events, pointers(list.Items)...)
	}
	for _, e := range events {
		e.UID, e.ResourceVersion, e.ManagedFields = "", "", nil
	}
	return events
}

// CreateSamples creates the [Samples] in their own namespaces, default and
// shop, in place of any earlier copies.
func (c *Cluster) CreateSamples(t TB) []*corev1.Event {
	t.Helper()
	samples := Samples(t)
	for _, e := range samples {
		c.EnsureNamespace(t, e.Namespace)
	}
	c.Delete(t, samples...)
	return c.Create(t, samples...)
}

func pointers(items []corev1.Event) []*corev1.Event {
	events := make([]*corev1.Event, len(items))
	for i := range items {
		events[i] = &items[i]
	}
	return events
}

type writeFunc[T any] func(context.Context, *T) (*T, error)

func writeAll[T any](t TB, objects []*T, write writeFunc[T]) []*T {
	t.Helper()
	const writers = 16
	written := make([]*T, len(objects))
	errs := make([]error, writers)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := w; i < len(objects) && errs[w] == nil; i += writers {
				written[i], errs[w] = writeOne(objects[i], write)
			}
		})
	}
	wg.Wait()
	must(t, errors.Join(errs...))
	return written
}

// writeOne waits out the moment after a wipe in which the API server still uses a lease that etcd has lost.
func writeOne[T any](object *T, write writeFunc[T]) (written *T, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	poll(Patience, func() bool {
		written, err = write(ctx, object)
		return err == nil || !strings.Contains(err.Error(), "lease not found")
	})
	return written, err
}
