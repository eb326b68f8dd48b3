package tenant

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// An archive is a tar.gz of manifestName, and then of each blob under blobFolder and its hash.
const (
	archiveFormat, archiveVersion = "sluice-tenant", 1
	manifestName, blobFolder      = "manifest.json", "blobs/"

	maxManifestBytes = 128 << 20
	// maxManifestObjects bounds the memory that a manifest can take once it is decoded.
	maxManifestObjects = 2_000_000
	maxRevisionNumber  = 1_000_000_000
)

type manifest struct {
	Format  string           `json:"format"`
	Version int              `json:"version"`
	Files   []spec.FileInfo  `json:"files"`
	Streams []archivedStream `json:"streams"`
	Jobs    []archivedJob    `json:"jobs"`
}

type archivedStream struct {
	spec.Stream
	Files map[string]string `json:"files,omitempty"`
}

type archivedJob struct {
	Name      string          `json:"name"`
	Expected  string          `json:"expected_status"`
	Previous  int             `json:"previous,omitempty"`
	Revisions []spec.Revision `json:"revisions"`
}

// pins returns every set of files that the manifest names.
func (m *manifest) pins() (pins []map[string]string) {
	for _, file := range m.Files {
		pins = append(pins, map[string]string{file.Name: file.SHA256})
	}
	for _, s := range m.Streams {
		pins = append(pins, s.Files)
	}
	for _, j := range m.Jobs {
		for _, r := range j.Revisions {
			pins = append(pins, r.Files)
		}
	}
	return pins
}

func (m *manifest) blobs() map[string]bool {
	sums := map[string]bool{}
	for _, files := range m.pins() {
		for _, sum := range files {
			sums[sum] = true
		}
	}
	return sums
}

// Export writes an archive of the files, streams, jobs and revisions.
func (t *Tenant) Export(to io.Writer) error {
	if err := t.archiving.enter(t.ctx); err != nil {
		return err
	}
	defer t.archiving.leave()
	m := &manifest{Format: archiveFormat, Version: archiveVersion}
	var sums []string
	err := t.change(func() error {
		m.Files = t.files.all()
		for _, s := range t.streams.all() {
			m.Streams = append(m.Streams, archivedStream{s.Stream, s.Files})
		}
		for _, j := range t.jobs.all() {
			j.mu.Lock()
			record := j.record
			revisions, err := j.revisions()
			j.mu.Unlock()
			if err != nil {
				return err
			}
			archived := archivedJob{Name: j.name, Expected: record.Expected, Previous: record.Previous}
			for _, r := range revisions {
				archived.Revisions = append(archived.Revisions, r.Revision)
			}
			if !record.Deleting {
				m.Jobs = append(m.Jobs, archived)
			}
		}
		sums = slices.Sorted(maps.Keys(m.blobs()))
		t.blobs.Hold(sums...)
		return nil
	})
	defer t.blobs.Release(sums...)
	if err != nil {
		return err
	}
	text := []byte(encode(m))
	if err := checkManifestSize(text); err != nil {
		return err
	}
	packed := gzip.NewWriter(to)
	archive, now := tar.NewWriter(packed), time.Now()
	if err := addFile(archive, manifestName, bytes.NewReader(text), int64(len(text)), now); err != nil {
		return err
	}
	for _, sum := range sums {
		content, size, err := t.blobs.Open(sum)
		if err != nil {
			return refusal("the file with hash "+sum, err)
		}
		if err := errors.Join(addFile(archive, blobFolder+sum, content, size, now), content.Close()); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}

// addFile takes the first size bytes of content.
func addFile(archive *tar.Writer, name string, content io.Reader, size int64, modified time.Time) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: modified}); err != nil {
		return err
	}
	_, err := io.CopyN(archive, content, size)
	return err
}

func checkManifestSize(text []byte) error {
	if len(text) > maxManifestBytes || bytes.Count(text, []byte("{")) > maxManifestObjects {
		return apierror.Errorf(apierror.TooLarge, "an archive can hold %d MiB of definitions, in %d objects", maxManifestBytes>>20, maxManifestObjects)
	}
	return nil
}

func badArchive(format string, args ...any) error {
	return apierror.Errorf(apierror.Invalid, "the archive cannot be imported: "+format, args...)
}

// archiveReader words the faults of the stream, so that they stand apart from the disk's.
type archiveReader struct{ io.Reader }

func (a archiveReader) Read(p []byte) (int, error) {
	n, err := a.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreadable(err)
	}
	return n, err
}

func unreadable(err error) error {
	if _, worded := errors.AsType[*apierror.Error](err); worded {
		return err
	}
	return badArchive("it is not a whole tar.gz from an export: %v", err)
}

// unpack checks an archive, and stores its blobs. It returns their sizes even with an error, and the caller releases them.
func (t *Tenant) unpack(from io.Reader) (m *manifest, sizes map[string]int64, err error) {
	packed, err := gzip.NewReader(from)
	if err != nil {
		return nil, nil, unreadable(err)
	}
	limit := t.terms.Load().quotas.DiskBytes
	unpacked := &bounded{packed, limit + maxManifestBytes, apierror.Errorf(apierror.OverQuota, "the archive holds more than the tenant's quota disk_bytes, which is %d", limit)}
	archive := tar.NewReader(unpacked)
	if m, err = t.readManifest(archive); err != nil {
		return nil, nil, err
	}
	wanted, sizes := m.blobs(), map[string]int64{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, sizes, unreadable(err)
		}
		name := header.Name[min(len(blobFolder), len(header.Name)):]
		if header.Typeflag != tar.TypeReg || header.Name != blobFolder+name || !wanted[name] {
			return nil, sizes, badArchive("it holds %.100q, which its manifest does not name, or holds it twice", header.Name)
		}
		sum, size, err := t.upload(archiveReader{archive})
		if err != nil {
			return nil, sizes, err
		}
		if sum != name {
			t.blobs.Release(sum)
			return nil, sizes, badArchive("the content of %.100q does not have that hash", header.Name)
		}
		sizes[sum] = size
		delete(wanted, sum)
	}
	if len(wanted) > 0 {
		return nil, sizes, badArchive("it lacks %d of the files that its manifest names", len(wanted))
	}
	// The checksum of gzip comes last.
	unpacked.left, unpacked.tooLarge = 1<<20, badArchive("it goes on after its end")
	_, err = io.Copy(io.Discard, archiveReader{unpacked})
	return m, sizes, err
}

func (t *Tenant) readManifest(archive *tar.Reader) (*manifest, error) {
	header, err := archive.Next()
	if err != nil {
		return nil, unreadable(err)
	}
	if header.Name != manifestName {
		return nil, badArchive("it does not start with %s", manifestName)
	}
	releaseText, err := t.holdState(4*min(header.Size, maxManifestBytes), manifestName)
	if err != nil {
		return nil, err
	}
	defer releaseText()
	text, err := io.ReadAll(io.LimitReader(archiveReader{archive}, maxManifestBytes+1))
	if err = cmp.Or(err, checkManifestSize(text)); err != nil {
		return nil, err
	}
	// An object takes far more than its two braces, and a text more than its quotes.
	releaseValues, err := t.holdState(int64(1024*bytes.Count(text, []byte("{"))+48*bytes.Count(text, []byte(","))), manifestName)
	if err != nil {
		return nil, err
	}
	defer releaseValues()
	m := &manifest{}
	err = json.Unmarshal(text, m)
	if m.Format == archiveFormat && m.Version != archiveVersion {
		return nil, badArchive("it has version %d, and this Sluice reads version %d", m.Version, archiveVersion)
	}
	if err != nil || m.Format != archiveFormat {
		return nil, badArchive("its %s is not that of an export", manifestName)
	}
	if err := m.check(); err != nil {
		return nil, badArchive("%v", err)
	}
	return m, nil
}

// check establishes all that the store's records are trusted for.
func (m *manifest) check() error {
	seen := map[[2]string]bool{}
	once := func(kind, name string) error {
		if seen[[2]string{kind, name}] {
			return fmt.Errorf("it has %s %.255q twice", kind, name)
		}
		seen[[2]string{kind, name}] = true
		return nil
	}
	for _, files := range m.pins() {
		for name := range files {
			if err := checkFileName(name); err != nil {
				return err
			}
		}
	}
	for _, file := range m.Files {
		if err := once("file", file.Name); err != nil {
			return err
		}
	}
	for _, s := range m.Streams {
		if err := once("stream", s.Name); err != nil {
			return err
		}
	}
	for _, j := range m.Jobs {
		if err := cmp.Or(checkName("job", j.Name), once("job", j.Name)); err != nil {
			return err
		}
		if err := j.check(); err != nil {
			return fmt.Errorf("job %q: %w", j.Name, err)
		}
	}
	return nil
}

func (j archivedJob) check() error {
	if j.Expected != spec.Running && j.Expected != spec.Stopped {
		return errors.New("its expected status must be running or stopped")
	}
	last, states := 0, map[string]int{}
	for _, r := range j.Revisions {
		switch {
		case r.Number <= last || r.Number > maxRevisionNumber || r.Job.Name != j.Name:
			return fmt.Errorf("revision %d is out of order, or is another job's", r.Number)
		case !slices.Contains([]string{pending, active, shadow, superseded, failed}, r.State) || r.State == pending && states[active] == 0:
			return fmt.Errorf("revision %d cannot have the state %.20q", r.Number, r.State)
		case len(r.Error)+len(r.Note)+len(r.By) > 2*maxErrorBytes:
			return fmt.Errorf("the notes of revision %d are too long", r.Number)
		}
		if err := checkDefinition("job", j.Name, r.Job); err != nil {
			return err
		}
		last = r.Number
		states[r.State]++
	}
	if states[active] != 1 || states[shadow] > 1 || states[pending] > maxPending || len(j.Revisions) > 2*keptRevisions {
		return errors.New("it must have one active revision, and no more of the others than a server keeps")
	}
	return nil
}
