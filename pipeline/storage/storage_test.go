package storage_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// checkListing holds a folder and a bucket to the same answers.
func checkListing(t *testing.T, root string, put func(name string)) {
	for _, name := range []string{
		"d/a.json", "d/a/z.json", "d/b c+%41.csv", "d/_SUCCESS", "d/.a.json.crc", "d/a.crc", "d/_temporary/x.json", "d/_day=1/p.json",
		"d/.git/x.json", "d/out.json/part-0", "dd/x.json", "odd[1].json", "odd1.json", "marks/_SUCCESS",
	} {
		put(name)
	}
	store := storage.New(storage.AWS{})
	const all = "d/_day=1/p.json d/a.json d/a/z.json d/b c+%41.csv d/out.json/part-0"
	for pattern, want := range map[string]string{
		"d": all, "d/": all, "d/**": all, "d/**/**/*": all,
		"d/*.json":     "d/a.json d/out.json/part-0",
		"d/**/?.json":  "d/_day=1/p.json d/a.json d/a/z.json",
		"d*/[xa].json": "d/a.json dd/x.json",
		"d/_S*":        "d/_SUCCESS",
		"d/_SUCCESS":   "d/_SUCCESS",
		"d/.git":       "d/.git/x.json",
		"odd[1].json":  "odd[1].json",
	} {
		entries, err := store.List(t.Context(), root+pattern)
		var got []string
		for _, e := range entries {
			got = append(got, strings.TrimPrefix(e.Name, root))
			if alone, err := store.Stat(t.Context(), e.Name); alone != e {
				t.Errorf("listed %v, but Stat gives %v, %v", e, alone, err)
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, %v; want %s", pattern, got, err, want)
		}
	}
	for pattern, want := range map[string]string{"d/*.avro": "no file matches", "marks/": "holds no files", "none": "no such", "d/[": "not a valid pattern"} {
		_, err := store.List(t.Context(), root+pattern)
		wantError(t, err, want)
	}
	checkEvents(t, root, put)
}

func checkEvents(t *testing.T, root string, put func(name string)) {
	for name := range strings.FieldsSeq(`e/a.json e/manifest.csv e/_SUCCESS e/_tmp/a e/_tmp/b e/a.json.md5 e/a.json~ e/manifest.json e/README.md e/metadata/x.metadata.json
		lake/delta/c=SE/p.parquet lake/delta/_delta_log/0.json lake/plain/p.parquet
		ice/data/p.parquet ice/metadata/v1.metadata.json hudi/p.parquet hudi/.hoodie/hoodie.properties`) {
		put(name)
	}
	store := storage.New(storage.AWS{})
	for pattern, want := range map[string]string{
		"e":                         "e/a.json e/manifest.csv e/metadata/x.metadata.json - e/README.md e/_SUCCESS e/_tmp e/a.json.md5 e/a.json~ e/manifest.json",
		"e/*.json":                  "e/a.json - e/manifest.json",
		"e/*.md5":                   "e/a.json.md5 -",
		"e/manifest.json":           "e/manifest.json -",
		"lake/p*":                   "lake/plain/p.parquet -",
		"lake/delta/_delta_log":     "lake/delta/_delta_log/0.json -",
		"lake/delta/c=SE/p.parquet": "lake/delta/c=SE/p.parquet -",
	} {
		entries, leftOut, err := store.ListEvents(t.Context(), root+pattern)
		var names []string
		for _, e := range entries {
			names = append(names, e.Name)
		}
		if got := strings.ReplaceAll(strings.Join(append(append(names, "-"), leftOut...), " "), root, ""); err != nil || got != want {
			t.Errorf("%s gives %s, %v; want %s", pattern, got, err, want)
		}
	}
	for pattern, want := range map[string]string{
		"lake": "Delta", "lake/delta": "Delta", "lake/delta/c=SE": "Delta", "lake/**/*.parquet": "Delta", "lake/delta/c=*/*.parquet": "Delta", "la*/d*": "Delta",
		"ice": "Iceberg", "ice/data/": "Iceberg", "hudi/*.parquet": "Hudi",
	} {
		_, _, err := store.ListEvents(t.Context(), root+pattern)
		wantError(t, err, want)
	}
}

func TestAnonymousRequestsAreUnsigned(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("public"))
	}))
	defer server.Close()
	testbed.IsolateAWS(t, server.URL)
	for _, key := range []string{"set", ""} {
		t.Setenv("AWS_ACCESS_KEY_ID", key)
		got, err := storage.New(storage.AWS{AWSAnonymous: true}).ReadFile(t.Context(), "s3://open/key", 100)
		if err != nil || string(got) != "public" {
			t.Errorf("with the key %q: %q, %v", key, got, err)
		}
	}
	_, err := storage.New(storage.AWS{}).Stat(t.Context(), "s3://open/key")
	wantError(t, err, "--aws-anonymous")
}

func TestListLocal(t *testing.T) {
	dir := t.TempDir()
	checkListing(t, dir+"/", func(name string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	})
	store := storage.New(storage.AWS{})
	must(t, os.Symlink("../d/a", dir+"/dd/link"))
	must(t, os.Symlink(".", dir+"/dd/loop"))
	if got, err := store.List(t.Context(), "file://"+dir+"/%64d"); len(got) != 2 {
		t.Errorf("a folder with links gives %v, %v", got, err)
	}
	must(t, os.Symlink("gone", dir+"/dd/broken.json"))
	_, err := store.List(t.Context(), dir+"/dd")
	wantError(t, err, "broken.json")
	_, err = store.List(t.Context(), "gs://bucket/key")
	wantError(t, err, "gs:// is not supported")
}

func TestVersionSeesAReplacementOfTheSameSizeAndTime(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a", "b"} {
		must(t, os.WriteFile(name, []byte(name), 0o600))
		must(t, os.Chtimes(name, time.Unix(1, 0), time.Unix(1, 0)))
	}
	store := storage.New(storage.AWS{})
	before, err := store.Stat(t.Context(), "a")
	must(t, err)
	must(t, os.Rename("b", "a"))
	if after, err := store.Stat(t.Context(), "a"); err != nil || after.Version == before.Version {
		t.Errorf("the version is still %s, %v", after.Version, err)
	}
}

func TestReadFileHasALimit(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("sheet", []byte("value\nSE\n"), 0o600))
	store := storage.New(storage.AWS{})
	_, err := store.ReadFile(t.Context(), "sheet", 5)
	wantError(t, err, "larger than the limit")
}

// TestOddServers covers what MinIO never does.
func TestOddServers(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), 100_000)
	serve := func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
	var gets atomic.Int32
	for name, test := range map[string]struct {
		handle http.HandlerFunc
		want   string
	}{
		"another region": {handle: func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
				serve(w, r)
				return
			}
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
		}},
		"busy for a while": {handle: func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && gets.Add(1)%3 != 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			serve(w, r)
		}},
		"ignores ranges": {want: "did not send the range", handle: func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Range")
			serve(w, r)
		}},
		"ignores conditions": {want: "changed", handle: func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("If-Match")
			w.Header().Set("ETag", `"`+r.Method+`"`)
			serve(w, r)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(test.handle)
			defer server.Close()
			testbed.IsolateAWS(t, server.URL)
			got, err := storage.New(storage.AWS{}).ReadFile(t.Context(), "s3://bucket/key", 1<<20)
			if test.want != "" {
				wantError(t, err, test.want)
			} else if err != nil || !bytes.Equal(got, content) {
				t.Errorf("read %d bytes, %v", len(got), err)
			}
		})
	}
}

func TestSmallReadsShareRequests(t *testing.T) {
	content := make([]byte, 1<<20)
	var gets atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gets.Add(1)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	defer server.Close()
	testbed.IsolateAWS(t, server.URL)
	file, err := storage.New(storage.AWS{}).Open(t.Context(), storage.Entry{Name: "s3://bucket/key", Size: 1 << 20})
	must(t, err)
	defer file.Close()
	if n, err := io.Copy(io.Discard, io.NewSectionReader(file, 600_000, 300_000)); n != 300_000 || gets.Load() != 2 {
		t.Errorf("read %d bytes in %d requests, %v", n, gets.Load(), err)
	}
}
