package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
)

const (
	pageSize = 500
	// overtime is how long a watch may outlast the timeout that the server was given.
	overtime = 5 * time.Second
	// minWatchTime spaces out the watches of a server that ends them at once.
	minWatchTime = time.Second
	// The exporter lets garbage grow to 16 MiB, to be fast in a burst of Events. Collecting after this many objects keeps an idle
	// exporter from paying that for its watches, which added 14 MiB with 10,000 pods.
	objectsPerCollection, podsPerCollection = 2000, 500
)

// A watch follows one kind of object in one namespace, or in all. It holds one object at a time.
type watch struct {
	*Observer
	resource
	namespace string
	// see decodes the next object and takes it in. It returns the object's version.
	see func(decode func(into any) error, s sight) (version string, err error)
	// version is where the next request starts. It is empty if the objects must be listed.
	version string
	seen    int

	// done says up to where the notices are made. The lock guards it and what follows.
	done checkpoint.Watch
	// isLive says that a watch has opened, and that no request has failed since.
	isLive, hasListed bool
	// lists counts the lists that have begun, so that one can tell which subjects it did not show.
	lists uint32
}

// A sight says how an object was seen.
type sight struct {
	*watch
	// before is the watch's mark for the object's namespace.
	before checkpoint.Mark
	// isNews is false if the Events for this version are written. The object then only tells what later changes start from.
	isNews bool
	// isListed says that the object may have changed many times since before.
	isListed, isDeleted bool
}

func (s sight) notice(namespace string, what happening, at time.Time) *notice {
	return &notice{line: line{namespace, s.kind != "Pod"}, happening: what, at: at, watch: s.watch, before: s.before}
}

// An object is a pointer to the few fields of an object that are decoded.
type object[T any] interface {
	*T
	place() (namespace, version string)
}

func addWatch[T any, P object[T]](o *Observer, kind, namespace string, take func(P, sight)) {
	w := &watch{Observer: o, resource: resourceOf(kind), namespace: namespace}
	w.see = func(decode func(any) error, s sight) (string, error) {
		found := P(new(T))
		if err := decode(found); err != nil {
			return "", err
		}
		if w.seen++; w.seen%objectsPerCollection == 0 || (kind == "Pod" && w.seen%podsPerCollection == 0) {
			runtime.GC()
		}
		namespace, version := found.place()
		o.mu.Lock()
		defer o.mu.Unlock()
		s.watch, s.before = w, w.done.In(namespace)
		s.isNews = s.before.Version == "" || dedupe.Compare(version, s.before.Version) > 0
		take(found, s)
		return version, nil
	}
	o.watches = append(o.watches, w)
}

func (w *watch) key() string { return path.Join(w.name, w.namespace) }

func (w *watch) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// run first lists the objects as they were at the stored mark, so that the watch brings each change since.
// If etcd no longer has that version, it tries that of the namespaces that are not behind, and then lists the objects as they are.
func (w *watch) run(ctx context.Context) {
	retry := backoff.Backoff{First: time.Second, Max: maxRetryDelay}
	past := w.done.Oldest() // only this goroutine changes done
	if past.Version == "" {
		past = w.done.Mark
	}
	for ctx.Err() == nil {
		began, verb := time.Now(), "watch"
		var err error
		if w.version == "" {
			verb, err = "list", w.list(ctx, past)
		} else {
			err = w.watch(ctx)
		}
		if verb == "watch" && time.Since(began) >= minWatchTime {
			retry.Reset()
		}
		isGone := apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
		// The server answers a version from the future, as after a restore of etcd, with a timeout.
		isUnavailable := past.Version != "" && (isGone || apierrors.IsTimeout(err) || apierrors.IsBadRequest(err))
		if isUnavailable && past != w.done.Mark {
			past = w.done.Mark
			continue
		}
		if err == nil || isUnavailable {
			past = checkpoint.Mark{}
			continue
		}
		w.locked(func() { w.isLive = false })
		if isGone {
			w.version = ""
		} else if ctx.Err() == nil {
			w.Metrics.Errors.Inc()
			w.Log.Warn().Err(kube.Explain(err, verb, w.name, w.namespace)).Msgf("cannot read %s, so the exporter writes no Events about them; retrying", w.name)
		}
		_ = backoff.Sleep(ctx, retry.Next()) // the loop checks ctx
	}
}

// advance is called with the lock. The stored marks hold until the watch has passed them all.
func (w *watch) advance(version string, at time.Time) {
	if dedupe.Compare(version, w.done.Version) >= 0 {
		w.changed = w.changed || w.done.Version == "" || len(w.done.Behind) > 0
		w.done = checkpoint.Watch{Mark: checkpoint.Mark{Version: version, Time: at.Truncate(time.Second)}}
	}
	w.version = version
}

// list reads the objects at a past version, or at the current one if past has none.
func (w *watch) list(ctx context.Context, past checkpoint.Mark) error {
	query, began := metav1.ListOptions{Limit: pageSize}, w.Clock.Now()
	if past.Version != "" {
		query.ResourceVersion, query.ResourceVersionMatch, began = past.Version, metav1.ResourceVersionMatchExact, past.Time
	} else if _, err := w.forgetVersionsIfRestored(ctx); err != nil {
		return err
	}
	w.locked(func() { w.lists++ })
	for {
		page, err := w.readList(ctx, w.resource, w.namespace, query, func(s *stream) error {
			_, err := w.see(s.next, sight{isListed: true})
			return err
		})
		if err != nil {
			return err
		}
		if page.Continue == "" {
			w.locked(func() {
				w.advance(page.ResourceVersion, began)
				w.forgetUnlisted(w)
				w.hasListed = true
			})
			return nil
		}
		query = metav1.ListOptions{Limit: pageSize, Continue: page.Continue}
	}
}

// forgetVersionsIfRestored leaves only a mark's time if etcd has gone back. Its versions would then hide new changes, and a watch would stay silent.
func (w *watch) forgetVersionsIfRestored(ctx context.Context) (isRestored bool, err error) {
	if w.done.Version == "" {
		return false, nil
	}
	page, err := list(ctx, w.Observer, w.resource, w.namespace, metav1.ListOptions{Limit: 1}, func(*struct{}) {})
	if isRestored = err == nil && dedupe.Compare(page.ResourceVersion, w.done.Version) < 0; isRestored {
		w.locked(func() { w.done = checkpoint.Watch{Mark: checkpoint.Mark{Time: w.done.Oldest().Time}} })
	}
	return isRestored, err
}

// watch reads one watch to its end.
func (w *watch) watch(ctx context.Context) error {
	duration := w.WatchTimeout + backoff.Jitter(w.WatchTimeout/2)
	from, began := w.version, time.Now()
	query := metav1.ListOptions{Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(duration.Seconds()))}
	if err := w.get(ctx, duration+overtime, w.resource, w.namespace, query, w.readFrames); err != nil {
		return err
	}
	if err := backoff.Sleep(ctx, minWatchTime-time.Since(began)); err != nil || w.version != from {
		return err
	}
	isRestored, err := w.forgetVersionsIfRestored(ctx)
	if isRestored {
		w.version = ""
	}
	return err
}

func (w *watch) readFrames(s *stream) error {
	w.locked(func() { w.isLive = true })
	var frame struct {
		Type   apiwatch.EventType
		Object json.RawMessage
	}
	decode := func(into any) error { return json.Unmarshal(frame.Object, into) }
	for {
		if err := s.next(&frame); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a frame: %w", err)
		}
		var version string
		var err error
		switch frame.Type {
		case apiwatch.Error:
			w.version = "" // some errors come again at every watch from this version
			return &apierrors.StatusError{ErrStatus: kube.DecodeStatus(frame.Object)}
		case apiwatch.Bookmark:
			var bookmark metav1.PartialObjectMetadata
			err = decode(&bookmark)
			version = bookmark.ResourceVersion
		default:
			version, err = w.see(decode, sight{isDeleted: frame.Type == apiwatch.Deleted})
		}
		if err = cmp.Or(err, dedupe.CheckVersion(version)); err != nil {
			return fmt.Errorf("read a frame: %w", err)
		}
		w.locked(func() { w.advance(version, w.Clock.Now()) })
	}
}
