package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// FileKind says what a file is for.
type FileKind uint8

// The kinds of file that a rule set is made of.
const (
	RuleFile FileKind = iota
	// LookupFile is a table as a spreadsheet saves it, or a plain list.
	LookupFile
	PluginFile
	// ModelFile is one of [Options.Models]. Its path is not joined to the rule file's.
	ModelFile
	// IncludedFile is a rule file that another names under include.
	IncludedFile
)

// MaxFileBytes is the size past which [LocalFiles] refuses a file.
const MaxFileBytes = 1 << 30

// Resolver is the only way in which a rule set reaches files.
type Resolver interface {
	// Read returns a whole file. A relative path in a rule file has already been
	// joined to that file's folder or URL.
	Read(ctx context.Context, kind FileKind, path string) ([]byte, error)
}

// FolderReader is a [Resolver] that can list a folder, which a glob under include needs.
type FolderReader interface {
	// ReadDir returns the names of the files and folders in a folder, in any order. A
	// folder's name ends in a slash. A folder that does not exist has none.
	ReadDir(ctx context.Context, folder string) ([]string, error)
}

// LocalFiles reads the local file system. It takes file:// URLs too.
type LocalFiles struct{}

// Read implements [Resolver].
func (LocalFiles) Read(_ context.Context, _ FileKind, name string) ([]byte, error) {
	name = strings.TrimPrefix(name, "file://")
	if scheme, _, ok := strings.Cut(name, "://"); ok {
		return nil, fmt.Errorf("%s:// is not a local file", scheme)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLarge := fmt.Errorf("%s is larger than the limit of %d MiB", name, MaxFileBytes>>20)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxFileBytes {
		return nil, tooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, MaxFileBytes+1))
	if size > MaxFileBytes {
		return nil, tooLarge
	}
	return data.Bytes(), err
}

// ReadDir implements [FolderReader]. It follows symbolic links.
func (LocalFiles) ReadDir(_ context.Context, folder string) (names []string, err error) {
	folder = strings.TrimPrefix(folder, "file://")
	if scheme, _, ok := strings.Cut(folder, "://"); ok {
		return nil, fmt.Errorf("%s:// is not a local folder", scheme)
	}
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name, isFolder := entry.Name(), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(folder, name))
			isFolder = err == nil && target.IsDir()
		}
		if isFolder {
			name += "/"
		}
		names = append(names, name)
	}
	return names, err
}

// beside returns where name is when the rule file at rules names it.
func beside(rules, name string) string {
	if strings.Contains(name, "://") || filepath.IsAbs(name) {
		return name
	}
	if scheme, rest, ok := strings.Cut(rules, "://"); ok {
		return scheme + "://" + path.Join(path.Dir(rest), name)
	}
	return filepath.Join(filepath.Dir(rules), name)
}
