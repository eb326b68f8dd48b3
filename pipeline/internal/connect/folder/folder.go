// Package folder confines a tenant's paths to a connection's folder and a grant's
// prefix, and makes changes to folders durable.
package folder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const maxPathBytes = 1024

// Place is a file that a tenant may use.
type Place struct {
	// Path is as the tenant wrote it, and Name is the part of it below the prefix.
	Path, Name      string
	address, prefix string
}

// Check checks the admin's definition of a folder.
func Check(c connect.Connection) error {
	switch {
	case !filepath.IsAbs(c.Address):
		return apierror.Errorf(apierror.Invalid, "connection %q: the address must be the absolute path of a folder", c.Name)
	case len(c.Settings)+len(c.Secrets) > 0:
		return apierror.Errorf(apierror.Invalid, "connection %q: a folder takes no settings or secrets", c.Name)
	}
	return nil
}

// Find checks a tenant's path. The prefix counts as a folder, so "a" does not reach "ab/".
func Find(env connect.Env, name string) (Place, error) {
	if err := Check(env.Connection); err != nil {
		return Place{}, err
	}
	if len(name) > maxPathBytes {
		return Place{}, apierror.Errorf(apierror.Invalid, "a path may have at most %d bytes", maxPathBytes)
	}
	if name == "." || !fs.ValidPath(name) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\\' }) {
		return Place{}, apierror.Errorf(apierror.Invalid, "path %q must name a file within the connection's folder, with no leading /, no . or .. and no control character", name)
	}
	p := Place{Path: name, Name: name, address: env.Connection.Address, prefix: "."}
	if prefix := strings.Trim(env.Prefix, "/"); prefix != "" {
		var within bool
		p.Name, within = strings.CutPrefix(name, prefix+"/")
		if !within {
			return Place{}, apierror.Errorf(apierror.Forbidden, "path %q must start with the grant's prefix %q", name, prefix+"/")
		}
		p.prefix = prefix
	}
	return p, nil
}

// Root opens the prefix's folder, which no name or link can leave. With create it
// makes the folders down to the file. Only a missing prefix gives [fs.ErrNotExist].
func (p Place) Root(create bool) (*os.Root, error) {
	top, err := os.OpenRoot(p.address)
	if err != nil {
		return nil, errors.New("the connection's folder cannot be opened: " + Cause(err).Error())
	}
	defer func() { _ = top.Close() }()
	if create {
		if err := makeAll(top, p.prefix); err != nil {
			return nil, err
		}
	}
	root, err := top.OpenRoot(p.prefix)
	if err == nil && create {
		if err = makeAll(root, path.Dir(p.Name)); err != nil {
			_ = root.Close()
		}
	}
	return root, err
}

// Fault names the place in an error, without any path of the host.
func (p Place) Fault(err error) error { return Fault("file "+strconv.Quote(p.Path), err) }

// Fault puts a heading before the [Cause] of an error, if there is one.
func Fault(heading string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", heading, Cause(err))
}

// Cause strips the paths from an error of the file system.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return Cause(e.Err)
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return Cause(e.Err)
	}
	return err
}

// errIrregular is the refusal of a folder, a pipe or a device.
var errIrregular = errors.New("it is not a regular file")

// OfName reports whether an error of [Place.Root] or [Open] lies in the file's name, or in what
// stands under that name, so that another name could do.
func OfName(err error) bool {
	causes := []error{errIrregular, syscall.ENAMETOOLONG, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENOENT, syscall.EILSEQ}
	// Package os does not export the error for a link that leads out of a root.
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) || strings.HasSuffix(err.Error(), "path escapes from parent")
}

// Open opens a regular file, and never waits for the other end of a pipe.
func Open(root *os.Root, name string, flags int) (*os.File, fs.FileInfo, error) {
	if info, err := root.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, nil, errIrregular
	}
	file, err := root.OpenFile(name, flags|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errIrregular
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func makeAll(root *os.Root, dir string) error {
	if _, err := root.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == "." {
		return err
	}
	if err := makeAll(root, path.Dir(dir)); err != nil {
		return err
	}
	if err := root.Mkdir(dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(root.Open(path.Dir(dir)))
}

// Make durably makes a folder of the server's own, with its parents.
func Make(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := Make(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(os.Open(parent))
}

// Sync takes the results of opening a file or a folder, makes it durable and closes it.
func Sync(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Create opens a file of the server's own for reading and writing. It durably makes the file, and its folder, if they are missing.
func Create(path string, flags int) (*os.File, error) {
	if err := Make(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flags, 0o600)
	if err != nil {
		return nil, err
	}
	// A file that holds something has been through this before.
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		return file, nil
	}
	if err := Sync(os.Open(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Replace durably gives a file of the server's own new content, all at once.
func Replace(dir, name string, data []byte) error {
	path := filepath.Join(dir, name)
	if err := Make(dir); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		_ = os.Remove(path + ".new") // A part of it would only take room.
		return err
	}
	if err := Sync(os.Open(path + ".new")); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return Sync(os.Open(dir))
}

// ReplaceJSON is [Replace] with a value as JSON. Its error holds no path.
func ReplaceJSON(dir, name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = Replace(dir, name, data)
	}
	return Cause(err)
}

// DamagedSuffix is added to the name of a damaged file that is kept for the admin.
func DamagedSuffix() string { return ".damaged-" + time.Now().UTC().Format("20060102T150405.000") }
