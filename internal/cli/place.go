package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"event-exporter/internal/archive"
	"event-exporter/internal/cli/eventfile"
	"event-exporter/internal/cli/history"
	"event-exporter/internal/config"
	"event-exporter/internal/spool"
	"event-exporter/sinks"
)

var (
	errEndpointWithoutURL = errors.New("--endpoint needs --from with a bucket's URL, such as s3://bucket/prefix")
	errNoArchive          = errors.New("there is no archive")
)

// A place is what --from names. It is either an archive, a spool, or files.
type place struct {
	name     string
	archive  *archive.Archive
	spoolDir string
	file     *eventfile.File
}

// source returns the place as history reads it.
func (p place) source() history.Source {
	switch {
	case p.archive != nil:
		return history.FromArchive(p.archive, p.name)
	case p.file != nil:
		return history.FromFile(*p.file)
	default:
		return history.FromSpool(p.spoolDir)
	}
}

// archiveSettings are the settings of an archive sink. Every store is opened
// through them, so that a custom build without that sink links no cloud's SDK.
type archiveSettings interface {
	Location() string
	OpenStore() (archive.Store, error)
	OpenStoreAt(from, endpoint string) (archive.Store, error)
}

func isArchive(s *config.Sink) bool {
	_, ok := s.Settings.(archiveSettings)
	return ok
}

func isURL(from string) bool { return strings.Contains(from, "://") }

func (c *command) addEndpointFlag(endpoint *string) {
	c.Flags().StringVar(endpoint, "endpoint", "", "the `URL` of a compatible store that holds the archive of --from")
}

// openPlace finds out what the values of --from name.
func (c *command) openPlace(cfg *config.Config, from []string, endpoint string) (p place, err error) {
	const advice = "give an archive's URL or folder, a spool's folder, files of Events, or -"
	for _, name := range from {
		p = place{name: name}
		info, statErr := os.Stat(name)
		switch isFolder := statErr == nil && info.IsDir(); {
		case name == "":
			return p, usageError{errors.New("--from is empty; " + advice)}
		case endpoint != "" && !isURL(name):
			return p, usageError{errEndpointWithoutURL}
		case isFolder && spool.IsIn(name):
			p.spoolDir = name
		case isFolder || isURL(name):
			p.archive, err = c.openArchive(cfg, name, endpoint)
			if entries, _ := os.ReadDir(name); len(entries) > 0 && errors.Is(err, errNoArchive) && !touchesArchive(name) {
				continue // a folder of files
			} else if isFolder && len(entries) == 0 && errors.Is(err, errNoArchive) {
				err = usageError{fmt.Errorf("there is no archive in %s, which is empty; %s", name, advice)}
			}
		default:
			continue
		}
		if err == nil && len(from) > 1 {
			err = usageError{fmt.Errorf("%s is an archive or a spool, which is read alone; give --from once", name)}
		}
		return p, err
	}
	file, err := eventfile.Open(c.InOrStdin(), from...)
	if err != nil {
		return p, usageError{fmt.Errorf("cannot read --from: %w; %s", err, advice)}
	}
	return place{name: file.Name, file: &file}, nil
}

// touchesArchive reports whether a folder lies in or above an archive. Read as files, that would hide its holes and repeat its roll-ups.
func touchesArchive(folder string) (touches bool) {
	folder, _ = filepath.Abs(folder) // without a working directory, the walk finds nothing
	_ = filepath.WalkDir(folder+"/", func(path string, _ fs.DirEntry, _ error) error {
		touches = touches || archiveFolders.MatchString(path)
		return nil // reading the files reports a folder that cannot be read
	})
	return touches
}

var archiveFolders = regexp.MustCompile(`/cluster=[^/]+/(date=|rollups)`)

// openArchive opens the archive at a URL or in a folder. If from is empty, it opens the config's archive.
func (c *command) openArchive(cfg *config.Config, from, endpoint string) (*archive.Archive, error) {
	s, err := c.openStore(cfg, from, endpoint)
	if err != nil {
		return nil, usageError{err}
	}
	name := cmp.Or(from, "the config's archive")
	holds, err := archive.Holds(c.Context(), s)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if !holds && from == "" {
		return nil, errors.New(`the config's archive is empty; "exporter status" shows whether its sink is writing`)
	}
	if !holds {
		return nil, usageError{fmt.Errorf("%w in %s; give the place that holds the folders cluster=NAME", errNoArchive, name)}
	}
	return archive.New(s), nil
}

// openStore prefers the settings of the config's sink for that URL, which can have credentials and certificates.
func (c *command) openStore(cfg *config.Config, from, endpoint string) (archive.Store, error) {
	if endpoint != "" && !isURL(from) {
		return nil, errEndpointWithoutURL
	}
	if from == "" {
		settings, err := onlyArchive(cfg)
		if err != nil {
			return nil, err
		}
		return settings.OpenStore()
	}
	if !isURL(from) {
		if info, err := os.Stat(from); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("there is no folder %s; give an archive's URL or folder", from)
		}
	}
	for _, settings := range archivesOf(cfg.AllSinks()) {
		if endpoint == "" && strings.TrimRight(settings.Location(), "/") == strings.TrimRight(from, "/") {
			return settings.OpenStore()
		}
	}
	settings, err := defaultArchive(c.program.Types)
	if err != nil {
		return nil, err
	}
	s, err := settings.OpenStoreAt(from, endpoint)
	if err != nil {
		return nil, fmt.Errorf("bad --from or --endpoint: %w", err)
	}
	return s, nil
}

func defaultArchive(types []sinks.Type) (archiveSettings, error) {
	for _, t := range types {
		if settings, ok := t.New().(archiveSettings); ok {
			return settings, nil
		}
	}
	return nil, errors.New("this build cannot read an archive; use the usual binary, or pass archive.Type to app.Main")
}

// onlyArchive returns the archive that the config's enabled sinks write.
func onlyArchive(cfg *config.Config) (archiveSettings, error) {
	archives := archivesOf(cfg.EnabledSinks())
	var urls []string
	for _, settings := range archives {
		urls = append(urls, settings.Location())
	}
	slices.Sort(urls)
	urls = slices.Compact(urls)
	switch {
	case len(urls) == 0:
		return nil, errors.New("name an archive with --from, or give a --config that has an archive sink")
	case urls[0] == "":
		return nil, errors.New("the archive's url needs a variable that is not set; set it, or name the archive with --from")
	case len(urls) > 1:
		return nil, fmt.Errorf("the config has several archives; choose one with --from: %s", strings.Join(urls, ", "))
	}
	return archives[0], nil
}

func archivesOf(configured []*config.Sink) (archives []archiveSettings) {
	for _, s := range configured {
		if settings, ok := s.Settings.(archiveSettings); ok {
			archives = append(archives, settings)
		}
	}
	return archives
}
