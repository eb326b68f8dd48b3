//go:build integration

package storage_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

func TestMinIO(t *testing.T) {
	minio := testbed.StartMinIO(t)
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	name := minio.Put("big", content)
	open := func(t *testing.T) (storage.File, *testbed.Proxy) {
		proxy := testbed.StartProxy(t, minio.Address)
		proxy.CutAfter(100_000)
		store := storage.New(storage.AWS{AWSEndpointURL: "http://" + proxy.Address})
		entry, err := store.Stat(t.Context(), name)
		must(t, err)
		file, err := store.Open(t.Context(), entry)
		must(t, err)
		t.Cleanup(func() { must(t, file.Close()) })
		return file, proxy
	}

	t.Run("listing", func(t *testing.T) {
		checkListing(t, "s3://events/", func(key string) { minio.Put(key, []byte(key)) })
	})
	t.Run("more than a page", func(t *testing.T) {
		for i := range 1001 {
			minio.Put(fmt.Sprint("many/", i), nil)
		}
		if got, err := storage.New(storage.AWS{}).List(t.Context(), "s3://events/many"); len(got) != 1001 {
			t.Errorf("%d objects, %v", len(got), err)
		}
		glob := host.Glob{From: "s3://events/rules.yaml", Pattern: "m*y/99?"}
		if got, err := glob.Find(t.Context(), storage.New(storage.AWS{})); len(got) != 10 || got[9] != "s3://events/many/999" {
			t.Errorf("a glob under include finds %q, %v", got, err)
		}
	})
	t.Run("resume", func(t *testing.T) {
		file, proxy := open(t)
		if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, content) || proxy.Cuts() < 30 {
			t.Errorf("read %d bytes over %d cuts, %v", len(got), proxy.Cuts(), err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 60 {
			at, got := random.IntN(len(content)+10), make([]byte, 1<<random.IntN(21))
			want := content[min(at, len(content)):min(at+len(got), len(content))]
			if n, err := file.ReadAt(got, int64(at)); !bytes.Equal(got[:n], want) || (err == nil) != (n == len(got)) {
				t.Fatalf("%d bytes at %d: read %d, %v", len(got), at, n, err)
			}
		}
	})
	t.Run("changed object", func(t *testing.T) {
		file, _ := open(t)
		_, err := file.Read(make([]byte, 10))
		must(t, err)
		minio.Put("big", make([]byte, len(content)))
		_, err = io.ReadAll(file)
		wantError(t, err, "changed while")
		_, err = file.ReadAt(make([]byte, 10), 2<<20)
		wantError(t, err, "changed while")
	})
	t.Run("profile", func(t *testing.T) {
		config := filepath.Join(t.TempDir(), "config")
		must(t, os.WriteFile(config, fmt.Appendf(nil, "[profile lab]\naws_access_key_id=%s\naws_secret_access_key=%s\n", testbed.MinIOUser, testbed.MinIOPassword), 0o600))
		t.Setenv("AWS_CONFIG_FILE", config)
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		_, err := storage.New(storage.AWS{AWSProfile: "lab"}).Stat(t.Context(), name)
		must(t, err)
		_, err = storage.New(storage.AWS{AWSProfile: "lob"}).Stat(t.Context(), name)
		wantError(t, err, "lob")
	})
	for _, test := range []struct{ name, variable, value, want string }{
		{"s3://nowhere/big", "AWS_REGION", "", "no such bucket"},
		{"s3://events/none", "AWS_REGION", "", "no such object"},
		{"s3:///big", "AWS_REGION", "", "names no bucket"},
		{name, "AWS_SECRET_ACCESS_KEY", "hunter2", "refused the credentials (SignatureDoesNotMatch)"},
		{name, "AWS_ACCESS_KEY_ID", "nobody", "refused the credentials (InvalidAccessKeyId)"},
		{name, "AWS_ACCESS_KEY_ID", "", "no usable AWS credentials"},
		{name, "AWS_ENDPOINT_URL", fmt.Sprint("http://127.0.0.1:", testbed.FreePort(t)), "cannot reach S3"},
	} {
		t.Run(test.want, func(t *testing.T) {
			t.Setenv(test.variable, test.value)
			store := storage.New(storage.AWS{})
			_, statErr := store.Stat(t.Context(), test.name)
			_, listErr := store.List(t.Context(), test.name)
			wantError(t, statErr, test.want)
			wantError(t, listErr, test.want)
			if strings.Contains(fmt.Sprint(statErr, listErr), "hunter2") {
				t.Errorf("the secret shows in %v", statErr)
			}
		})
	}
}
