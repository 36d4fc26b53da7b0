// Package archivetest has a store in memory, for tests and benchmarks.
package archivetest

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A Memory is a store. Its zero value is empty.
type Memory struct {
	// Reads counts the calls of Get and List.
	Reads atomic.Int64

	mu      sync.RWMutex
	files   map[string][]byte
	folders map[string][]string
}

// Put refuses a name that is taken.
func (m *Memory) Put(_ context.Context, name string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files == nil {
		m.files, m.folders = map[string][]byte{}, map[string][]string{}
	}
	if _, exists := m.files[name]; exists {
		return fs.ErrExist
	}
	m.files[name] = slices.Clone(data)
	for name != "" {
		folder, _ := path.Split(strings.TrimSuffix(name, "/"))
		if at, known := slices.BinarySearch(m.folders[folder], name[len(folder):]); !known {
			m.folders[folder] = slices.Insert(m.folders[folder], at, name[len(folder):])
		}
		name = folder
	}
	return nil
}

// Remove returns what the file held. Its folder stays, as on a disk.
func (m *Memory) Remove(name string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	data := m.files[name]
	delete(m.files, name)
	folder, file := path.Split(name)
	m.folders[folder] = slices.DeleteFunc(m.folders[folder], func(other string) bool { return other == file })
	return data
}

// Files returns, in order, the full names that hold a text.
func (m *Memory) Files(text string) []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.files)), func(name string) bool { return !strings.Contains(name, text) })
}

// Get returns bytes that must not be changed.
func (m *Memory) Get(_ context.Context, name string) ([]byte, error) {
	m.Reads.Add(1)
	m.mu.RLock()
	defer m.mu.RUnlock()
	data, exists := m.files[name]
	if !exists {
		return nil, fs.ErrNotExist
	}
	return data, nil
}

// List returns the names in a folder.
func (m *Memory) List(_ context.Context, folder string) ([]string, error) {
	m.Reads.Add(1)
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.folders[folder]), nil
}

// Check passes.
func (*Memory) Check(context.Context) error { return nil }
