package eventfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"event-exporter/internal/cli/output"
)

// An input is a reader, or a path that is opened when its turn comes.
type input struct {
	name   string
	reader io.Reader
	path   string
	info   fs.FileInfo
	// inFolder says that nobody named the file, so it may hold anything.
	inFolder bool
}

// Open returns the paths as one File. A path is a file, "-" for stdin, or a folder, which is walked in the order of names.
// Nothing is left open. A regular file is read up to its present size, since the exporter, or a replay itself, may be appending to it.
func Open(stdin io.Reader, paths ...string) (File, error) {
	var f File
	for _, path := range paths {
		in := input{name: output.Sanitize(path), path: path}
		var err error
		if path == "-" {
			in = input{name: "standard input", reader: stdin}
		} else if in.info, err = os.Stat(path); err != nil {
			return File{}, err
		}
		if in.isRegular() {
			if err := in.use(func(io.Reader) error { return nil }); err != nil {
				return File{}, err
			}
		}
		if f.Name == "" {
			f.Name = in.name
		}
		if in.info == nil || !in.info.IsDir() {
			f.inputs = append(f.inputs, in)
		} else if err := filepath.WalkDir(path+string(filepath.Separator), f.addEntry); err != nil { // the separator follows a link
			return File{}, err
		}
	}
	if len(paths) > 1 {
		f.Name += " and " + output.Count(len(paths)-1, "other path")
	}
	return f, nil
}

func (f *File) addEntry(path string, entry fs.DirEntry, err error) error {
	if err == nil && !entry.IsDir() {
		info, _ := os.Stat(path) // use reports a link that leads nowhere
		f.inputs = append(f.inputs, input{name: output.Sanitize(path), path: path, info: info, inFolder: true})
	}
	return err
}

// errNotRegular keeps a pipe in a folder from being waited for.
var errNotRegular = errors.New("it is not a regular file")

func (in input) isRegular() bool { return in.info != nil && in.info.Mode().IsRegular() }

// use calls read with the input's bytes.
func (in input) use(read func(io.Reader) error) error {
	if in.reader != nil {
		return read(in.reader)
	}
	if in.inFolder && !in.isRegular() {
		return errNotRegular
	}
	file, err := os.Open(in.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if in.isRegular() {
		return read(io.LimitReader(file, in.info.Size()))
	}
	return read(file)
}
