package tail

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

var (
	// rotatedSuffix fits what rotation adds to a name: a count or a date.
	rotatedSuffix = regexp.MustCompile(`^[._-][0-9][0-9TZ:._-]*$`)
	digits        = regexp.MustCompile(`[0-9]+`)
)

// sibling is a regular file in the followed one's folder, or that file itself.
type sibling struct {
	name string
	info fs.FileInfo
}

func (s sibling) modified() int64 { return s.info.ModTime().UnixNano() }

// byAge puts older files first. Among files of one time, a higher count is older and a later date newer.
func (in *input) byAge(a, b sibling) int {
	names := cmp.Or(len(a.name)-len(b.name), strings.Compare(a.name, b.name))
	if len(a.name)-len(in.place.Name) <= len(".999") {
		names = -names
	}
	return cmp.Or(cmp.Compare(a.modified(), b.modified()), names)
}

func (in *input) siblings(root *os.Root) (files []sibling, err error) {
	dir := path.Dir(in.place.Name)
	entries, err := fs.ReadDir(root.FS(), dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if info, err := root.Stat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, sibling{name, info})
		}
	}
	slices.SortFunc(files, in.byAge)
	return files, nil
}

func steady(before, after []sibling) bool {
	return slices.EqualFunc(before, after, func(a, b sibling) bool { return a.name == b.name && inode(a.info) == inode(b.info) })
}

// find opens a generation's file, wherever in the folder it is now. It returns nil if that is gone.
func (in *input) find(g *generation) (*os.File, error) {
	root, err := in.root()
	if root == nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	file, _, err := in.locate(root, g)
	return file, err
}

func (in *input) locate(root *os.Root, g *generation) (*os.File, sibling, error) {
	if g.Inode == 0 {
		return nil, sibling{}, nil
	}
	for attempt := 1; ; attempt++ {
		before, err := in.siblings(root)
		if err != nil {
			return nil, sibling{}, err
		}
		if file, s, err := in.search(root, g, before); file != nil || err != nil {
			return file, s, err
		}
		// A rotation under way can hide a file from one listing.
		after, err := in.siblings(root)
		if err != nil || steady(before, after) || attempt == 5 {
			return nil, sibling{}, err
		}
	}
}

// search tries the file itself, then a whole copy, and then a copy that lacks the last lines.
func (in *input) search(root *os.Root, g *generation, files []sibling) (*os.File, sibling, error) {
	const itself, whole, short = 0, 1, 2
	stem := strings.TrimSuffix(in.place.Name, path.Ext(in.place.Name))
	for kind := range short + 1 {
		for _, s := range slices.Backward(files) {
			mayBeCopy := g.Size > 0 && s.name != in.place.Name && strings.HasPrefix(s.name, stem) && s.modified() >= g.Born
			if kind == itself && inode(s.info) != g.Inode || kind != itself && !mayBeCopy {
				continue
			}
			file, info, err := folder.Open(root, s.name, os.O_RDONLY)
			if errors.Is(err, fs.ErrNotExist) || err != nil && kind != itself {
				continue
			} else if err != nil {
				return nil, s, err
			}
			found, err := g.in(file)
			if kind == short && g.startsIn(file, info) {
				if head, tail, err := fingerprint(file, info.Size()); err == nil {
					g.Seen, g.Size, g.Head, g.Tail, found = max(g.Seen, g.Size), info.Size(), head, tail, true
				}
			}
			if found {
				g.Inode, in.urgent = inode(info), in.urgent || inode(info) != g.Inode
				return file, sibling{s.name, info}, nil
			}
			_ = file.Close()
			if err != nil {
				return nil, s, err
			}
		}
	}
	return nil, sibling{}, nil
}

// refresh looks at the path, and adds the generations that have come since the last.
// An empty file is none yet, since the writer may still be at the old one.
func (in *input) refresh() (err error) {
	defer func() {
		if errors.Is(err, errMoving) {
			err = nil
		}
	}()
	root, err := in.root()
	if root == nil {
		return err
	}
	defer func() { _ = root.Close() }()
	file, info, err := folder.Open(root, in.place.Name, os.O_RDONLY)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if file != nil {
		defer func() { _ = file.Close() }()
	}
	last := in.last()
	if last != nil {
		last.current = file != nil && inode(info) == last.Inode && !last.Sealed
		if last.current {
			last.current, err = in.observe(last, file, false)
			if last.current || err != nil {
				return err
			}
		}
	}
	missed, err := in.between(root, last)
	if err != nil {
		return err
	}
	if file != nil {
		if now, err := root.Stat(in.place.Name); err != nil || !os.SameFile(now, info) {
			return errMoving
		}
	}
	for _, s := range missed {
		if err := in.admitRotated(root, s); err != nil {
			return err
		}
	}
	if file == nil || info.Size() == 0 {
		return nil
	}
	if err := in.admit(file, info); err != nil {
		return err
	}
	in.last().current = true
	return nil
}

// between lists the rotated files that are newer than a generation, oldest first.
// They have a count or a date after the name, or are named like that generation's file.
func (in *input) between(root *os.Root, last *generation) ([]sibling, error) {
	since, old := in.Began, sibling{}
	if last != nil {
		file, s, err := in.locate(root, last)
		if err != nil {
			return nil, err
		}
		since = max(last.Modified, in.Began)
		if file != nil {
			_, old = file.Close(), s
		}
	}
	other := func(s sibling) bool {
		suffix, ok := strings.CutPrefix(s.name, in.place.Name)
		rotated := ok && rotatedSuffix.MatchString(suffix) || digits.ReplaceAllString(s.name, "0") == digits.ReplaceAllString(old.name, "0")
		newer := old.info == nil && s.modified() >= since || old.info != nil && in.byAge(s, old) > 0
		return !rotated || !newer || s.name == in.place.Name || s.info.Size() == 0
	}
	var lists [2][]sibling
	for i := range lists {
		files, err := in.siblings(root)
		if err != nil {
			return nil, err
		}
		lists[i] = slices.DeleteFunc(files, other)
	}
	if last == nil && in.saved.IsZero() && in.urgent {
		// What was rotated before the first look is not of this stream.
		for _, s := range lists[1] {
			in.Began = min(s.modified()+1, time.Now().UnixNano())
		}
		return nil, nil
	}
	if !steady(lists[0], lists[1]) {
		return nil, errMoving
	}
	return lists[0], nil
}

func (in *input) admitRotated(root *os.Root, s sibling) error {
	file, info, err := folder.Open(root, s.name, os.O_RDONLY)
	if err == nil {
		defer func() { _ = file.Close() }()
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, s.info) {
		return errMoving
	} else if err != nil {
		return err
	}
	for _, g := range in.Generations {
		if same, err := g.in(file); err != nil || same && (g.Inode == inode(info) || g.Size == info.Size()) {
			return err
		}
	}
	return in.admit(file, info)
}

// errMoving ends a look that a rotation has overtaken.
var errMoving = errors.New("it is being rotated")

func (in *input) admit(file *os.File, info fs.FileInfo) error {
	g := &generation{Number: in.next(), Inode: inode(info), Born: info.ModTime().UnixNano()}
	if same, err := in.observe(g, file, false); !same {
		return cmp.Or(err, errMoving)
	}
	in.add(g)
	return nil
}
