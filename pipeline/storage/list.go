package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	wildcards = "*?["
	// maxListed bounds the files that one name stands for.
	maxListed = 1_000_000
)

// List returns the files that a name stands for, sorted by name: a file itself, all
// that is under a folder or prefix, or what a glob matches. In a glob, ** spans
// folders, and a matching folder brings all that is under it. Hidden files and
// markers are left out unless they are spelled out. To find nothing is an error.
func (s *Store) List(ctx context.Context, name string) ([]Entry, error) {
	l, err := s.list(ctx, name)
	if err != nil {
		return nil, err
	}
	return l.found, nil
}

func (s *Store) list(ctx context.Context, name string) (*listing, error) {
	at, err := locate(name)
	if err != nil {
		return nil, err
	}
	var entry Entry
	switch {
	case at.bucket == "":
		entry, err = statLocal(at.path)
	case at.path == "" || strings.HasSuffix(at.path, "/"):
		err = errFolder
	default:
		entry, err = s.head(ctx, at)
	}
	if err == nil {
		return &listing{found: []Entry{entry}}, nil
	}

	// A name that exists is never a glob, whatever it holds.
	l := &listing{tables: map[string]*tableFormat{}}
	var nothing error
	isGlob := strings.ContainsAny(at.path, wildcards)
	switch {
	case errors.Is(err, errFolder) && (at.bucket == "" || !isGlob):
		nothing = errors.New("it holds no files, apart from hidden ones and markers")
	case isGlob:
		cut := strings.LastIndex(at.path[:strings.IndexAny(at.path, wildcards)], "/") + 1
		l.pattern = strings.Split(strings.TrimRight(at.path[cut:], "/"), "/")
		at.path, nothing = at.path[:cut], errors.New("no file matches")
	case at.bucket == "":
		return nil, err
	case status(err) == http.StatusNotFound:
		nothing = errors.New("there is no such object, and no file under it; end it with * to match the start of keys")
	default:
		return nil, s.diagnose(ctx, at, err)
	}
	if err := s.search(ctx, at, l); err != nil {
		return nil, err
	}
	if len(l.found) == 0 {
		return nil, nothing
	}
	slices.SortFunc(l.found, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return l, nil
}

func (s *Store) search(ctx context.Context, folder location, l *listing) error {
	for _, part := range l.pattern {
		if _, err := path.Match(part, ""); err != nil {
			return fmt.Errorf("there is no such file, and %q is not a valid pattern", part)
		}
	}
	l.pattern, l.folder = append(l.pattern, "**"), folder
	if folder.bucket != "" {
		return s.listObjects(ctx, folder, l)
	}
	root := filepath.Clean(folder.path)
	info, err := os.Stat(root)
	if err != nil {
		return cause(err)
	}
	return l.walk(ctx, root, l.start(), []fs.FileInfo{info})
}

// listing matches paths against a pattern one name at a time. Its state is the set
// of the pattern's parts that may match the next name.
type listing struct {
	// pattern is nil when the name is that of one file. It starts at folder.
	pattern []string
	folder  location
	found   []Entry
	// leftOut names what the pattern would match if it were not hidden.
	leftOut []string
	// tables has the folders of the tables whose logs a listing of objects came across.
	tables map[string]*tableFormat
}

func (l *listing) start() []int { return l.reach(nil, 0) }

// reach adds a part to a state, and what follows it if it can match nothing.
func (l *listing) reach(state []int, part int) []int {
	if slices.Contains(state, part) {
		return state
	}
	state = append(state, part)
	if part < len(l.pattern) && l.pattern[part] == "**" {
		return l.reach(state, part+1)
	}
	return state
}

// step returns the state after a name. Only a part that is hidden too matches a name that is.
func (l *listing) step(state []int, name string, isHidden bool) (next []int) {
	for _, i := range state {
		if i == len(l.pattern) || isHidden && !hidden(l.pattern[i]) {
			continue
		}
		if l.pattern[i] == "**" {
			next = l.reach(next, i)
		} else if ok, _ := path.Match(l.pattern[i], name); ok {
			next = l.reach(next, i+1)
		}
	}
	return next
}

// enter is step for the file or folder at a path, which it notes if it is left out.
func (l *listing) enter(state []int, name, path string) []int {
	next := l.step(state, name, hidden(name))
	if len(next) == 0 && l.matched(l.step(state, name, false)) && len(l.leftOut) < maxListed {
		// The objects of one hidden folder are listed in a row.
		if n := len(l.leftOut); n == 0 || l.leftOut[n-1] != path {
			l.leftOut = append(l.leftOut, path)
		}
	}
	return next
}

func (l *listing) matchesKey(folder, key string) bool {
	state := l.start()
	for name := range strings.SplitSeq(key, "/") {
		state = l.enter(state, name, folder+name)
		folder += name + "/"
	}
	return l.matched(state)
}

func (l *listing) matched(state []int) bool { return slices.Contains(state, len(l.pattern)) }

func (l *listing) add(entry Entry) error {
	l.found = append(l.found, entry)
	if len(l.found) > maxListed {
		return fmt.Errorf("it stands for more than the limit of %d files", maxListed)
	}
	return nil
}

// hidden follows Hadoop and Spark, which mark what is not data with a leading dot or
// underscore. A name with an equals sign is a partition all the same.
func hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=") ||
		strings.HasSuffix(name, ".crc") || strings.HasSuffix(name, "_$folder$") ||
		name == "Thumbs.db" || name == "desktop.ini" || name == "lost+found"
}

// walk follows symbolic links, except back into the folders above.
func (l *listing) walk(ctx context.Context, folder string, state []int, above []fs.FileInfo) error {
	children, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, child := range children {
		name := filepath.Join(folder, child.Name())
		next := l.enter(state, child.Name(), name)
		if len(next) == 0 {
			continue
		}
		info, err := os.Stat(name)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && !l.matched(next):
			continue
		case err != nil:
		case info.IsDir() && !slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
			err = l.walk(ctx, name, next, append(above, info))
		case info.Mode().IsRegular() && l.matched(next):
			err = l.add(localEntry(name, info))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
