package tenant

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const maxFiles = 100_000

// fileSet is a tenant's uploaded files. Revisions and streams pin their contents, which are blobs.
type fileSet struct {
	*scope
	files     *catalog[spec.FileInfo]
	fileTable store.Table[spec.FileInfo]
	blobs     *store.Blobs
}

// Files lists the uploaded files. One that is known to be lost has no hash, so that a client uploads it again.
func (set *fileSet) Files() []spec.FileInfo {
	lost := set.blobs.Lost()
	files := set.files.all()
	for i, file := range files {
		if lost[file.SHA256] {
			files[i].SHA256 = ""
		}
	}
	return files
}

// PutFile stores a file. No job changes until it is put again.
func (t *Tenant) PutFile(name string, content io.Reader) (spec.FileInfo, error) {
	if err := checkFileName(name); err != nil {
		return spec.FileInfo{}, err
	}
	lost := t.blobs.Lost()
	sum, size, err := t.upload(content)
	if err != nil {
		return spec.FileInfo{}, err
	}
	if lost[sum] {
		t.follow() // What failed for want of the file tries again.
	}
	defer t.blobs.Release(sum)
	file := spec.FileInfo{Name: name, Bytes: size, SHA256: sum, Uploaded: time.Now().UTC()}
	err = t.change(func() error {
		old, exists := t.files.entries[name]
		if old.SHA256 == sum {
			file = old
			return nil
		}
		if !exists && len(t.files.entries) >= maxFiles {
			return apierror.Errorf(apierror.OverQuota, "a tenant can have %d files", maxFiles)
		}
		if err := t.write(t.fileTable.Put(name, file)); err != nil {
			return err
		}
		t.setFile(file)
		return nil
	})
	return file, err
}

// upload stores a blob, which the caller releases.
func (set *fileSet) upload(content io.Reader) (sum string, size int64, err error) {
	if set.ctx.Err() != nil {
		return "", 0, set.gone() // The folder of a deleted tenant must not be made again.
	}
	limit := set.terms.Load().quotas.UploadBytes
	return set.blobs.Write(&bounded{content, limit, apierror.Errorf(apierror.TooLarge, "the file is larger than the tenant's quota upload_bytes, which is %d", limit)})
}

// bounded fails once more has been read than was left.
type bounded struct {
	io.Reader
	left     int64
	tooLarge error
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return 0, b.tooLarge
	}
	return n, err
}

func (set *fileSet) setFile(file spec.FileInfo) {
	set.blobs.Hold(file.SHA256)
	old, existed := set.files.entries[file.Name]
	set.files.put(file.Name, file)
	if existed {
		set.blobs.Release(old.SHA256)
	}
}

// File opens an uploaded file or, given a hash, the content that some revision holds under that name.
func (set *fileSet) File(name, sha256 string) (io.ReadCloser, error) {
	if sha256 == "" {
		var ok bool
		sha256, ok = set.holdFile(name)
		if !ok {
			return nil, notFound("file", name)
		}
		defer set.blobs.Release(sha256)
	}
	file, _, err := set.blobs.Open(sha256)
	switch {
	case err == nil:
		return file, nil
	case !errors.Is(err, store.ErrLost):
		return nil, err
	case set.blobs.Lost()[sha256]:
		return nil, apierror.Errorf(apierror.NotFound, "file %.255q: %v", name, err)
	}
	return nil, apierror.Errorf(apierror.NotFound, "there is no copy of file %.255q with that hash", name)
}

func (set *fileSet) holdFile(name string) (sum string, ok bool) {
	set.files.mu.RLock()
	defer set.files.mu.RUnlock()
	file, ok := set.files.entries[name]
	if ok {
		set.blobs.Hold(file.SHA256)
	}
	return file.SHA256, ok
}

// DeleteFile removes a file. Revisions keep their copies.
func (set *fileSet) DeleteFile(name string) error {
	return set.change(func() error {
		file, err := set.files.get(name)
		if err != nil {
			return err
		}
		if err := set.write(set.fileTable.Delete(name)); err != nil {
			return err
		}
		set.files.remove(name)
		set.blobs.Release(file.SHA256)
		return nil
	})
}

func (set *fileSet) hold(files map[string]string) { set.blobs.Hold(byName(files)...) }

func (set *fileSet) release(files map[string]string) { set.blobs.Release(byName(files)...) }

// current reports whether the uploads are still those.
func (set *fileSet) current(files map[string]string) bool {
	for name, sum := range files {
		if file, _ := set.files.get(name); file.SHA256 != sum {
			return false
		}
	}
	return true
}

// uploads is the [host.Resolver] of a tenant, and the only way from a definition to
// a file. It pins each file at its first reading, and holds it until release.
type uploads struct {
	set *fileSet
	// trial, if set, is the text of the rule file.
	trial []byte

	mu     sync.Mutex
	pins   map[string]string
	sealed bool // no more files are pinned
}

func (set *fileSet) latestUploads() *uploads { return &uploads{set: set, pins: map[string]string{}} }

// pinnedUploads reads only the given files.
func (set *fileSet) pinnedUploads(files map[string]string) *uploads {
	set.hold(files)
	return &uploads{set: set, pins: files, sealed: true}
}

// files returns what was read. A load that was abandoned may still be going, and adds nothing after this.
func (u *uploads) files() map[string]string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sealed = true
	return u.pins
}

func (u *uploads) release() { u.set.release(u.files()) }

// read returns a schema, which takes up to a hundred times its size to parse.
func (u *uploads) read(name string) ([]byte, error) { return u.readWithin(name, 100) }

// readWithin refuses a file unless the tenant has memory for some times its size.
func (u *uploads) readWithin(name string, times int64) ([]byte, error) {
	if !strings.Contains(name, ":/") && name != "" {
		name = path.Clean(name)
	}
	if err := checkFileName(name); err != nil {
		return nil, err
	}
	u.mu.Lock()
	sum, ok := u.pins[name]
	if !ok && !u.sealed {
		sum, ok = u.set.holdFile(name)
		if ok {
			u.pins[name] = sum
		}
	}
	u.mu.Unlock()
	if !ok {
		return nil, apierror.Errorf(apierror.Invalid, "there is no uploaded file %q", name)
	}
	file, size, err := u.set.blobs.Open(sum)
	if err != nil {
		return nil, refusal(name, err)
	}
	defer file.Close()
	release, err := u.set.holdState(times*size, name)
	if err != nil {
		return nil, err
	}
	defer release()
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, refusal(name, err)
	}
	return data, nil
}

var errNoModels = apierror.Errorf(apierror.Forbidden, "the tenant may not load models, which run as native code; the admin can set allow_models")

func (u *uploads) Read(_ context.Context, kind host.FileKind, name string) ([]byte, error) {
	if kind == host.RuleFile && u.trial != nil {
		return u.trial, nil
	}
	if kind == host.ModelFile && !u.set.terms.Load().AllowModels {
		return nil, errNoModels
	}
	data, err := u.readWithin(name, 1)
	if err != nil {
		return nil, err
	}
	if kind == host.ModelFile {
		if _, err := host.ModelLibrary(); err != nil {
			u.set.logger.Error("cannot run a model", "error", err)
			return nil, errors.New("this server cannot run models; its log tells the admin why")
		}
	}
	return data, nil
}

// ReadDir implements [host.FolderReader]. A revision sees only the files that it holds.
func (u *uploads) ReadDir(ctx context.Context, folder string) ([]string, error) {
	if err := checkFileName(folder); err != nil && folder != "." {
		return nil, err
	}
	u.mu.Lock()
	paths, sealed := slices.Collect(maps.Keys(u.pins)), u.sealed
	u.mu.Unlock()
	if !sealed {
		for _, file := range u.set.files.all() {
			paths = append(paths, file.Name)
		}
	}
	return spec.FileNames(paths).ReadDir(ctx, folder)
}
