package httpx

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
)

const (
	// fallbackName stands for all the names that have no file.
	fallbackName   = "the fallback"
	maxCachedFiles = 4096
)

// Files holds a URL for each team, such as in the keys of a mounted Secret. A file's name is safe to show.
type Files struct {
	path tmpl.Path
	// glob fits the files that path can choose.
	glob     string
	fallback setting.Secret
	// contents keeps a busy sink from reading a file for every record.
	contents *cache.LRUExpireCache
}

type fileContent struct {
	// url is empty if the file is missing or empty.
	url string
	err error
}

var actions = regexp.MustCompile(`(?s)\{\{.*\}\}`)

func newFiles(path string, fallback setting.Secret) (*Files, error) {
	f := &Files{glob: actions.ReplaceAllString(path, "*"), fallback: fallback, contents: cache.NewLRUExpireCache(maxCachedFiles)}
	err := f.path.UnmarshalText([]byte(path))
	if err == nil && filepath.Dir(filepath.Clean(f.path.Folder)) == filepath.Clean(f.path.Folder) {
		err = errors.New("start the path with the folder of the URLs, as in /var/run/secrets/hooks/{{ .NamespaceLabels.team }}")
	}
	return f, err
}

// choose returns r's URL, with the name of its file or of the fallback.
func (f *Files) choose(r *event.Record) (name, url string, err error) {
	names, err := f.path.Names(r)
	if err != nil {
		return "", "", sinks.Reject(fmt.Errorf("urlFile: %w", err))
	}
	return f.resolve(strings.Join(names, "/"))
}

// URL returns the URL that a name from [Address.Chosen] has now.
func (f *Files) URL(name string) (string, error) {
	_, url, err := f.resolve(name)
	return url, err
}

func (f *Files) resolve(name string) (resolved, url string, err error) {
	cached, _ := f.contents.Get(name)
	content, isCached := cached.(fileContent)
	if !isCached {
		content = f.read(name)
		f.contents.Add(strings.Clone(name), content, time.Second)
	}
	switch {
	case content.url != "" || content.err != nil:
		return name, content.url, content.err
	case f.fallback.IsSet():
		url, err = f.fallback.Get()
		return fallbackName, url, err
	}
	return name, "", sinks.Doubt(fmt.Errorf("there is no URL in %s; add that key to the Secret, or set fallbackURL", f.path.Folder+name))
}

func (f *Files) read(name string) fileContent {
	path := f.path.Folder + name
	info, err := os.Stat(path)
	isMissing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
	if isMissing || !filepath.IsLocal(name) || (err == nil && !info.Mode().IsRegular()) {
		// Without the folder, every team's records would go to the fallback.
		return fileContent{err: setting.CheckFolder(f.path.Folder)}
	}
	text, err := setting.ReadSecret(path)
	if _, badURL := ParseURL(text); trim(text) != "" && badURL != nil {
		return fileContent{err: sinks.Doubt(fmt.Errorf("%s: %w", path, badURL))}
	}
	return fileContent{trim(text), err}
}

// names lists the files that the template may choose, and the fallback.
func (f *Files) names() (names []string, err error) {
	paths, _ := filepath.Glob(f.glob) // a path that is no pattern fits nothing
	for _, path := range paths {
		name, _ := filepath.Rel(f.path.Folder, path)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	if f.fallback.IsSet() {
		names = append(names, fallbackName)
	}
	return names, setting.CheckFolder(f.path.Folder)
}
