package output

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// maxLinks bounds a chain of symbolic links.
const maxLinks = 40

// File is a destination that the user named. Its errors give that name.
type File struct {
	path   string
	file   *os.File
	open   func() (*os.File, error) // for a file that is created by its first write
	target string                   // what Commit renames file to, if anything

	// mu lets Write and Sync be called from several goroutines.
	mu sync.Mutex
	// unsynced says that there are writes since the last Sync, and listed that the folder is synced.
	unsynced, listed bool
	syncErr          error
}

// Create returns a file that appears at path, whole, on [File.Commit]; until then
// an older file stays as it is. Pipes and devices are written directly.
func Create(path string) (*File, error) { return create(path, 0o666) }

// CreatePrivate is [Create] for a file that, if it is new, only its owner may read.
func CreatePrivate(path string) (*File, error) { return create(path, 0o600) }

func create(path string, mode fs.FileMode) (*File, error) {
	f := &File{path: path}
	info, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
	case err == nil && (!info.Mode().IsRegular() || namesDescriptor(path)):
		f.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	default:
		err = f.stage(info, mode)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

// namesDescriptor spots the paths of files that the process already has open,
// which may be regular files but are not ours to replace.
func namesDescriptor(path string) bool {
	path = filepath.Clean(path)
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
}

// stage opens a temporary file beside the one that the path leads to. old
// describes that one, or is nil, and then the new one has the mode.
func (f *File) stage(old fs.FileInfo, mode fs.FileMode) error {
	target := f.path
	for range maxLinks {
		link, err := os.Readlink(target)
		if err != nil {
			break
		}
		if !filepath.IsAbs(link) {
			folder, _ := filepath.Split(target)
			link = folder + link
		}
		target = link
	}
	if old != nil {
		// A rename would get around a file's write protection.
		probe, err := os.OpenFile(target, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_ = probe.Close() // Nothing was written.
		mode = old.Mode().Perm()
	}
	folder, _ := filepath.Split(target)
	file, err := os.OpenFile(folder+".sluice-"+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if old != nil {
		_ = file.Chmod(mode) // Undoes the umask; some file systems have no modes.
	}
	f.file, f.target = file, target
	return nil
}

// Append returns a log file. A missing one is created by the first write.
func Append(path string) (*File, error) {
	f := &File{path: path, open: func() (*os.File, error) { return openLog(path) }}
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
	} else {
		f.file, err = f.open()
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

// openLog ends a line that a crash or a full disk left unfinished, so that it
// does not spoil the next one.
func openLog(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || endsLine(path, info.Size()) {
		return file, nil
	}
	if _, err := file.WriteString("\n"); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// endsLine is false only when the file is seen to end in the middle of a line.
func endsLine(path string, size int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], size-1)
	return err != nil || last[0] == '\n'
}

// Staged reports whether what is written stays unseen until [File.Commit].
func (f *File) Staged() bool { return f.target != "" }

func (f *File) Write(data []byte) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil && f.open != nil {
		if f.file, err = f.open(); err != nil {
			return 0, f.explain(err)
		}
	}
	f.unsynced = true
	n, err = f.file.Write(data)
	return n, f.explain(err)
}

// Sync puts what is written on disk, with the file's name. Pipes and devices have nothing
// to sync. A failure is final, since the system may have dropped what it could not write.
func (f *File) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unsynced && f.syncErr == nil && f.file != nil {
		f.unsynced, f.syncErr = false, f.explain(f.sync())
	}
	return f.syncErr
}

func (f *File) sync() error {
	info, err := f.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	if !f.listed {
		f.listed = true
		// A folder may allow writing but not reading, and some file systems cannot sync one.
		if folder, err := os.Open(filepath.Dir(f.path)); err == nil {
			_ = folder.Sync()
			_ = folder.Close()
		}
	}
	return f.file.Sync()
}

// Commit closes the file and puts it in place.
func (f *File) Commit() error { return f.end(true) }

// Close closes the file. A staged file that was not committed is removed.
func (f *File) Close() error { return f.end(false) }

func (f *File) end(commit bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.file
	f.file, f.open = nil, nil
	if file == nil {
		return nil
	}
	var err error
	if commit && f.Staged() {
		// Else a crash could leave the new name on a file that lacks its data.
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if f.Staged() {
		if commit && err == nil {
			err = os.Rename(file.Name(), f.target)
		}
		if !commit || err != nil {
			_ = os.Remove(file.Name()) // The error that led here matters more.
		}
	}
	return f.explain(err)
}

// explain puts the user's path in place of the temporary one.
func (f *File) explain(err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}
