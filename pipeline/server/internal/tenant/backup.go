package tenant

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const (
	// stagingFolder holds what a backup has copied or linked, and not yet sent.
	stagingFolder = "backup.tmp"
	// maxCopiedBytes is above the size of any file that is rewritten in place, which a link would not keep as it was.
	maxCopiedBytes = 512
)

// Backup writes a tar.gz of a data directory. Each tenant is in it as a crash at one
// moment would leave it. linkAudit puts the audit log's files into a folder.
//
// The definitions come last, so no server starts on an archive that was unpacked in part.
func (s *Server) Backup(ctx context.Context, to io.Writer, linkAudit func(dir string) error) error {
	if !s.backingUp.TryLock() {
		return apierror.Errorf(apierror.Conflict, "another backup is under way")
	}
	defer s.backingUp.Unlock()
	staging := filepath.Join(s.dir, stagingFolder)
	defer remove(staging, s.logger)
	definitions, err := store.Create(filepath.Join(staging, store.DefinitionsFile))
	if err != nil {
		return err
	}
	defer func() { _ = definitions.Close() }() // Each of its changes is durable.
	var tenants []*Tenant
	err = s.administer(func() error {
		tenants = s.Tenants()
		return s.store.CopyScope(definitions, store.Root, func() {})
	})
	if err != nil {
		return err
	}
	packed, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(packed)
	for _, t := range tenants {
		dir := filepath.Join(staging, store.TenantsFolder, t.id)
		err := t.stage(definitions, dir)
		if t.deleted.Load() || errors.Is(err, store.ErrNoScope) {
			err = dropTenant(definitions, t)
		} else if err == nil {
			err = pack(ctx, archive, dir, store.TenantsFolder+"/"+t.id)
		}
		if err != nil {
			return fmt.Errorf("tenant %s: %w", t.name, err)
		}
		remove(dir, s.logger)
	}
	audit := filepath.Join(staging, "audit")
	if err := errors.Join(os.Mkdir(audit, 0o700), linkAudit(audit)); err != nil {
		return err
	}
	if err := pack(ctx, archive, audit, "."); err != nil {
		return err
	}
	if err := pack(ctx, archive, filepath.Join(staging, store.DefinitionsFile), store.DefinitionsFile); err != nil {
		return err
	}
	return errors.Join(archive.Close(), packed.Close())
}

// dropTenant takes a tenant that was deleted during a backup out of it.
func dropTenant(definitions *store.Store, t *Tenant) error {
	records, err := tokenTable.List(definitions, "")
	if err != nil {
		return err
	}
	var tokens []spec.Token
	for _, record := range records {
		tokens = append(tokens, record.Token)
	}
	return definitions.Write(t.removal(tokens)...)
}

// stage copies the tenant's records, and puts its files as of the same moment into dir.
func (t *Tenant) stage(definitions *store.Store, dir string) error {
	t.checkpoints.Flush()
	var checkpoints *store.Snapshot
	err := t.change(func() error {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		// Blobs that records name stay while the tenant's definitions do.
		if err := linkAll(t.dir, dir, func(name string) bool { return name == blobsFolder }); err != nil {
			return err
		}
		// No log may delete what the positions in the snapshot still need.
		for _, log := range t.logs() {
			resume := log.Pause()
			defer resume()
		}
		if err := t.server.store.CopyScope(definitions, t.id, func() { checkpoints = t.checkpoints.Snapshot() }); err != nil {
			return err
		}
		return linkAll(t.dir, dir, func(name string) bool { return name != blobsFolder && !strings.HasPrefix(name, store.CheckpointsFile) })
	})
	if checkpoints == nil {
		return err
	}
	defer checkpoints.Close()
	if err != nil {
		return err
	}
	return checkpoints.WriteFile(dir)
}

// linkAll links the chosen entries of a folder, and all below them, into another. It passes over what vanishes meanwhile.
func linkAll(from, to string, chosen func(name string) bool) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !chosen(entry.Name()) {
			continue
		}
		err := linkEntry(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func linkEntry(from, to string) error {
	info, err := os.Stat(from)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		if err := os.Mkdir(to, 0o700); err != nil {
			return err
		}
		return linkAll(from, to, func(name string) bool {
			return !strings.HasPrefix(name, store.UploadPrefix) || filepath.Base(from) != blobsFolder
		})
	case info.Size() > maxCopiedBytes:
		return os.Link(from, to)
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}

// pack adds a file, or the files in and below a folder, under a name.
func pack(ctx context.Context, archive *tar.Writer, root, name string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, ctx.Err())
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		// A linked file may go on growing.
		return addFile(archive, filepath.Join(name, strings.TrimPrefix(path, root)), file, info.Size(), info.ModTime())
	})
}
