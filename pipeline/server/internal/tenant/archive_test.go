package tenant

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// export returns the archive of a pipeline with a history, and a stopped job.
func (w *world) export() []byte {
	last := w.startPipeline()
	w.upload("last.yaml", over("event.amount", 1000))
	w.ok(w.put(last))
	w.running("last", 2)
	w.ok(second(w.a.PutJob(w.Context(), plain("idle"), Put{Stopped: true})))
	var archive bytes.Buffer
	w.ok(w.a.Export(&archive))
	return archive.Bytes()
}

func TestImportIntoAnotherTenant(t *testing.T) {
	w := newWorld(t)
	archive, files := w.export(), w.a.Files()
	revisions, err := w.a.Revisions("last")
	w.ok(err)
	w.refused(w.a.Import(t.Context(), bytes.NewReader(archive), ""), apierror.Conflict, "no streams or jobs")

	w = newWorld(t)
	w.a = w.tenant(spec.Tenant{Name: "b", Grants: grantOut})
	w.ok(w.a.Import(t.Context(), bytes.NewReader(archive), ""))
	w.push(500)
	w.decided("last", approve)
	w.reopen()
	w.a = w.tenant(spec.Tenant{Name: "b", Grants: grantOut})
	imported, err := w.a.Revisions("last")
	w.ok(err)
	w.equal([]any{imported, w.a.Files(), w.status("idle").Expected}, []any{revisions, files, spec.Stopped})
	w.ok(second(w.a.Rollback(t.Context(), "last", 0, "")))
	w.running("last", 3)
	w.push(500)
	w.decided("last", approve, block)
}

func gunzip(archive []byte) []byte {
	reader, _ := gzip.NewReader(bytes.NewReader(archive))
	plain, _ := io.ReadAll(reader)
	return plain
}

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return packed.Bytes()
}

// rewrite replaces a text in the names and contents of an archive.
func (w *world) rewrite(archive []byte, from, to string) []byte {
	var plain bytes.Buffer
	reader, writer := tar.NewReader(bytes.NewReader(gunzip(archive))), tar.NewWriter(&plain)
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		content := strings.ReplaceAll(w.read(io.NopCloser(reader), nil), from, to)
		header.Name, header.Size = strings.ReplaceAll(header.Name, from, to), int64(len(content))
		w.ok(writer.WriteHeader(header))
		w.ok(second(io.WriteString(writer, content)))
	}
	w.ok(writer.Close())
	return gzipped(plain.Bytes())
}

func TestImportIsAllOrNothing(t *testing.T) {
	w := newWorld(t)
	archive := w.export()
	try := func(tenant spec.Tenant, archive []byte, code apierror.Code, words string) {
		t.Helper()
		tenant.Name = "b"
		w.a = w.tenant(tenant)
		w.refused(w.a.Import(t.Context(), bytes.NewReader(archive), ""), code, words)
		w.equal([]any{len(w.a.Files()), len(w.a.Streams()), w.blobs(), w.a.Info().Usage}, []any{0, 0, 0, spec.Quotas{}})
	}
	granted := spec.Tenant{Grants: grantOut}
	try(spec.Tenant{}, archive, apierror.Invalid, "no connection")
	try(granted, archive[:len(archive)-4], apierror.Invalid, "not a whole tar.gz")
	try(granted, []byte("text"), apierror.Invalid, "not a whole tar.gz")
	for words, quotas := range map[string]spec.Quotas{"quota jobs": {Jobs: 2}, "quota rules": {Rules: 2}, "disk_bytes": {DiskBytes: 1000}} {
		try(spec.Tenant{Grants: grantOut, Quotas: quotas}, archive, apierror.OverQuota, words)
	}
	for words, edit := range map[string][2]string{
		"version 2":            {`"version":1`, `"version":2`},
		".. is not allowed":    {"last.yaml", "../last.yaml"},
		"is no name for a job": {`"idle"`, `"../idle"`},
		"twice":                {`"idle"`, `"last"`},
		"does not name":        {"blobs/", "../"},
		"not have that hash":   {"op: gt", "op: lt"},
		"one active revision":  {`"superseded"`, `"active"`},
		"does not carry":       {`"keep":["amount"]`, `"keep":[]`},
		"a whole level":        {"scored/+", "scored/a+"},
	} {
		try(granted, w.rewrite(archive, edit[0], edit[1]), apierror.Invalid, words)
	}
	w.ok(w.a.Import(t.Context(), bytes.NewReader(archive), ""))
}

func FuzzImport(f *testing.F) {
	s, _, err := Open(Options{DataDir: f.TempDir(), Workers: 1})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = s.Close(f.Context()) })
	fresh := func() *Tenant {
		_ = s.DeleteTenant("a") // The first time there is none.
		if err := s.PutTenant(spec.Tenant{Name: "a", Quotas: spec.Quotas{DiskBytes: 1 << 20}}); err != nil {
			panic(err)
		}
		return s.Tenants()[0]
	}
	tenant := fresh()
	var seed bytes.Buffer
	err = errors.Join(
		second(tenant.PutFile("r.yaml", strings.NewReader(over("x", 1)))),
		second(tenant.PutStream(f.Context(), spec.Stream{Name: "in", Source: connect.SourceDefinition{Type: connect.HTTP}})),
		second(tenant.PutJob(f.Context(), sender("j", "in", "r.yaml", "t"), Put{})), tenant.Export(&seed),
	)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(gunzip(seed.Bytes()))
	tenant = fresh()
	f.Fuzz(func(t *testing.T, plain []byte) {
		err := tenant.Import(t.Context(), bytes.NewReader(gzipped(plain)), "")
		if err == nil {
			tenant = fresh()
			return
		}
		refused, ok := errors.AsType[*apierror.Error](err)
		if !ok || refused.Code == apierror.Internal || tenant.Info().Usage != (spec.Quotas{}) || len(tenant.Files())+len(tenant.Streams()) > 0 {
			t.Fatalf("%v left %+v", err, tenant.Info().Usage)
		}
	})
}
