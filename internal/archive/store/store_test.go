package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"event-exporter/internal/archive"
	"event-exporter/internal/archive/store"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
)

// A subject is a store on its real server, or in a real folder.
type subject struct {
	settings store.Settings
	// missing is the URL of a bucket that does not exist.
	missing string
	// bucket is nil for a folder.
	bucket *servers.Bucket
}

func TestEveryStoreKeepsTheContract(t *testing.T) {
	inBucket := func(start func(rig.TB) *servers.Bucket) func(*testing.T) subject {
		return func(t *testing.T) subject {
			b := start(t)
			setEnv(t, b.Env...)
			return subject{settings: settings(b.URL, b.Endpoint), missing: strings.Replace(b.URL, "://", "://no-", 1), bucket: b}
		}
	}
	stores := map[string]func(*testing.T) subject{
		"s3":     inBucket(servers.StartSeaweedFS),
		"gs":     inBucket(servers.StartFakeGCS),
		"azblob": inBucket(servers.StartAzurite),
		"file": func(t *testing.T) subject {
			return subject{settings: store.Defaults("file://" + t.TempDir()), missing: "file://" + filepath.Join(t.TempDir(), "missing")}
		},
	}
	for name, start := range stores {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			t.Run("starts empty", s.startsEmpty)
			t.Run("returns what was put", s.returnsWhatWasPut)
			t.Run("returns a range", s.returnsARange)
			t.Run("keeps odd names", s.keepsOddNames)
			t.Run("stays below its prefix", s.staysBelowItsPrefix)
			t.Run("replaces nothing", s.replacesNothing)
			t.Run("lists past one page", s.listsPastOnePage)
			t.Run("tells a missing bucket from a missing object", s.tellsWhatIsMissing)
			t.Run("bounds an object", s.boundsAnObject)
			t.Run("writes nothing once cancelled", s.writesNothingOnceCancelled)
			if s.bucket != nil {
				t.Run("outlasts an outage", s.outlastsAnOutage)
			}
			if s.bucket != nil && s.bucket.WrongEnv != nil {
				t.Run("refuses wrong credentials", s.refusesWrongCredentials)
				t.Run("serves a client that may only write", s.servesAWriter)
			}
		})
	}
}

func (s subject) startsEmpty(t *testing.T) {
	st := open(t, s.settings, nil)
	must(t, st.Check(t.Context()))
	wantList(t, st, "")
	wantList(t, st, "no/such/folder/")
}

func (s subject) returnsWhatWasPut(t *testing.T) {
	st := open(t, s.settings, nil)
	objects := map[string][]byte{
		"trip/a.ndjson.gz": {0x1f, 0x8b, 8, 0, '\r', '\n', 0xff},
		"trip/a/empty":     {},
		"trip/a/large":     bytes.Repeat([]byte("0123456789"), 1<<20),
		"trip/b":           []byte("{}\n"),
		"tripod":           []byte("shares the start of the folder's name"),
	}
	for name, data := range objects {
		must(t, st.Put(t.Context(), name, data))
		wantObject(t, st, name, data)
	}
	wantList(t, st, "trip/", "a.ndjson.gz", "a/", "b")
	wantList(t, st, "", "trip/", "tripod")
}

func (s subject) returnsARange(t *testing.T) {
	st := open(t, s.settings, nil)
	must(t, st.Put(t.Context(), "range/digits", []byte("0123456789")))
	must(t, st.Put(t.Context(), "range/empty", nil))
	for _, c := range []struct {
		name           string
		offset, length int
		want           string
	}{{"digits", 0, 1, "0"}, {"digits", 3, 4, "3456"}, {"digits", 0, 1 << 20, "0123456789"}, {"digits", 8, 5, "89"}, {"digits", 20, 5, ""}, {"empty", 0, 5, ""}} {
		got, err := st.(archive.RangeStore).GetRange(t.Context(), "range/"+c.name, c.offset, c.length)
		if string(got) != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	if _, err := st.(archive.RangeStore).GetRange(t.Context(), "range/none", 0, 5); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object gives %v", err)
	}
}

func (s subject) keepsOddNames(t *testing.T) {
	st := open(t, s.settings, nil)
	const folder = "cluster=eu%2Fprod 1+.é/date=2026-01-02/"
	names := []string{"100%", "a b", "a%20b", "a%2Fb", "a&b=c", "a+b", "a..b.ndjson.gz", "a:b~", "a<b>", "a?b#c", "ü"}
	for _, name := range names {
		must(t, st.Put(t.Context(), folder+name, []byte(name)))
	}
	for _, name := range names {
		wantObject(t, st, folder+name, []byte(name))
	}
	wantList(t, st, folder, names...)
	wantList(t, st, "cluster=eu%2Fprod 1+.é/", "date=2026-01-02/")
}

func (s subject) staysBelowItsPrefix(t *testing.T) {
	st := open(t, s.settings, nil)
	for _, name := range []string{"../outside", "/rooted", "a//b", "a/./b"} {
		wantError(t, st.Put(t.Context(), name, nil), "want a name")
	}
}

func (s subject) replacesNothing(t *testing.T) {
	st := open(t, s.settings, nil)
	must(t, st.Put(t.Context(), "once/a", []byte("first")))
	wantError(t, st.Put(t.Context(), "once/a", []byte("second")), "exists already")
	wantObject(t, st, "once/a", []byte("first"))
	wantList(t, st, "once/", "a")
}

func (s subject) listsPastOnePage(t *testing.T) {
	st := open(t, s.settings, nil)
	var names, want []string
	for i := range 1010 {
		name := fmt.Sprintf("%04d", i)
		if i%100 == 99 { // one of these subfolders ends the first page
			names = append(names, name+"/a", name+"/b")
			want = append(want, name+"/")
		} else {
			names = append(names, name)
			want = append(want, name)
		}
	}
	var writers sync.WaitGroup
	for chunk := range slices.Chunk(names, 128) {
		writers.Go(func() {
			for _, name := range chunk {
				if err := st.Put(t.Context(), "many/"+name, []byte(name)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	wantList(t, st, "many/", want...)
}

func (s subject) tellsWhatIsMissing(t *testing.T) {
	if _, err := open(t, s.settings, nil).Get(t.Context(), "no/such/object"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object gave %v", err)
	}
	st := open(t, settings(s.missing, s.settings.Endpoint), nil)
	_, err := st.Get(t.Context(), "a")
	wantError(t, err, "")
	_, err = st.List(t.Context(), "")
	wantError(t, err, "")
	if s.bucket != nil {
		wantError(t, st.Check(t.Context()), "create the bucket")
	}
}

func (s subject) boundsAnObject(t *testing.T) {
	st := open(t, s.settings, nil)
	huge := make([]byte, archive.MaxObjectBytes+1)
	wantError(t, st.Put(t.Context(), "huge", huge), "larger than 64 MiB")
	if s.bucket != nil {
		s.bucket.Overwrite(t, "huge", huge)
	} else {
		must(t, os.WriteFile(strings.TrimPrefix(s.settings.URL, "file://")+"/huge", huge, 0o600))
	}
	_, err := st.Get(t.Context(), "huge")
	wantError(t, err, "larger than 64 MiB")
}

func (s subject) writesNothingOnceCancelled(t *testing.T) {
	st := open(t, s.settings, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, call := range calls(st) {
		if err := call(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	wantList(t, st, "calls/")
}

func (s subject) outlastsAnOutage(t *testing.T) {
	st := open(t, s.settings, nil)
	must(t, st.Put(t.Context(), "outage=1%/a", []byte("a")))
	must(t, st.Put(t.Context(), "outage=1%/b", []byte("b")))
	s.bucket.Stop()
	wantEveryCallToFail(t, st, "no answer from 127.0.0.1")
	s.bucket.Overwrite(t, "outage=1%/a", []byte("damaged"))
	s.bucket.Delete(t, "outage=1%/b")
	s.bucket.Start(t)
	wantList(t, st, "outage=1%/", "a")
	wantObject(t, st, "outage=1%/a", []byte("damaged"))
}

func (s subject) refusesWrongCredentials(t *testing.T) {
	setEnv(t, s.bucket.WrongEnv...)
	wantEveryCallToFail(t, open(t, s.settings, nil), "check the credentials")
}

func (s subject) servesAWriter(t *testing.T) {
	setEnv(t, s.bucket.WriterEnv...)
	st := open(t, s.settings, nil)
	must(t, st.Put(t.Context(), "writer/a", []byte("a")))
	if err := st.Check(t.Context()); !isInconclusive(err) {
		t.Errorf("Check gave %v, want an inconclusive result", err)
	}
	_, err := st.List(t.Context(), "")
	wantError(t, err, "grant the permission")
	// The leader says nothing about roll-ups after such an error.
	_, readErr := st.(archive.RangeStore).GetRange(t.Context(), "writer/a", 0, 1)
	if !errors.Is(err, fs.ErrPermission) || !errors.Is(readErr, fs.ErrPermission) {
		t.Errorf("a list gave %v, and a read %v", err, readErr)
	}
}

func settings(url, endpoint string) store.Settings {
	s := store.Defaults(url)
	s.Endpoint = endpoint
	return s
}

func open(t *testing.T, s store.Settings, transport http.RoundTripper) archive.Store {
	t.Helper()
	st, err := store.Open(s, transport)
	must(t, err)
	return st
}

func setEnv(t *testing.T, pairs ...string) {
	t.Helper()
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func calls(st archive.Store) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"Put":   func(ctx context.Context) error { return st.Put(ctx, "calls/a", []byte("data")) },
		"Check": st.Check,
		"Get": func(ctx context.Context) error {
			_, err := st.Get(ctx, "calls/a")
			return err
		},
		"List": func(ctx context.Context) error {
			_, err := st.List(ctx, "calls/")
			return err
		},
	}
}

func wantEveryCallToFail(t *testing.T, st archive.Store, words string) {
	t.Helper()
	for name, call := range calls(st) {
		t.Run(name, func(t *testing.T) { wantError(t, call(t.Context()), words) })
	}
}

// secret is in every credential that a test's own server sees.
const secret = "s3cr3t"

// wantError wants a real failure, in one short line that holds words and no credential.
func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || errors.Is(err, fs.ErrNotExist) || isInconclusive(err) {
		t.Fatalf("got %v, want a failure with %q", err, words)
	}
	text := err.Error()
	t.Log(text)
	if !strings.Contains(text, words) || strings.Contains(text, "\n") || strings.Contains(text, secret) || len(text) > 300 {
		t.Errorf("got %q, want one short line with %q and no credential", text, words)
	}
}

func isInconclusive(err error) bool { return errors.As(err, new(sinks.InconclusiveError)) }

func wantObject(t *testing.T, st archive.Store, name string, want []byte) {
	t.Helper()
	got, err := st.Get(t.Context(), name)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("Get(%q) = %.40q, %v; want %.40q", name, got, err, want)
	}
}

func wantList(t *testing.T, st archive.Store, folder string, want ...string) {
	t.Helper()
	got, err := st.List(t.Context(), folder)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("List(%q) = %d names, %v; want %d:\n%.500s\n%.500s", folder, len(got), err, len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
