package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestTheFirstStartMakesTheAdminsToken(t *testing.T) {
	options := server.Options{DataDir: filepath.Join(t.TempDir(), "new")}
	path := filepath.Join(options.DataDir, "admin-token")
	s := startWith(t, options)
	token := strings.TrimSpace(readFile(t, path))
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	if log := s.log.String(); !strings.Contains(log, path) || strings.Contains(log, token) {
		t.Errorf("the log should show the file and not the token:\n%s", log)
	}
	s.want(401, "GET /v1/whoami", "")
	has(t, s.with(token).get("/v1/whoami"), `"role":"admin"`)
	s.stop()

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	startWith(t, options).with(token).get("/v1/tenants")
	if _, err := os.Stat(path); err == nil {
		t.Error("the second start made a token too")
	}
}

func TestAGivenAdminTokenIsNotKept(t *testing.T) {
	s := start(t)
	s.stop()
	if _, err := os.Stat(filepath.Join(s.dir, "admin-token")); err == nil {
		t.Error("a token was made as well")
	}
	s = startWith(t, server.Options{DataDir: s.dir, AdminToken: "short"})
	s.get("/v1/tenants")
	s.with(adminToken).want(401, "GET /v1/tenants", "")
	has(t, s.log.String(), "easy to guess")
}

func TestJobsComeBackAsTheyWereLeft(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	s.want(202, "PUT "+acme+"/jobs/parked?stopped=true", `{"rules":"thing.yaml"}`)
	s.want(200, "POST "+acme+"/streams/thing/events", "{\"amount\":1}\n{\"amount\":2}")
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Counters.Decided == 2 })
	token := s.newToken("acme", spec.Deploy).Secret
	s.stop()

	c := startWith(t, server.Options{DataDir: s.dir, AdminToken: adminToken}).with(token)
	c.await(acme+"/jobs/thing", running(1))
	c.await(acme+"/jobs/parked", func(s spec.JobStatus) bool { return s.Expected == spec.Stopped && s.Runtime == spec.Stopped })
	c.want(200, "POST "+acme+"/streams/thing/events", `{"amount":500}`)
	status := c.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Counters.Matched == 1 })
	if status.Counters.Records != 1 {
		t.Errorf("an orderly stop repeated events: %+v", status.Counters)
	}
}

func TestTLS(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	dir := t.TempDir()
	options := server.Options{DataDir: t.TempDir(), AdminToken: adminToken, TLSCert: filepath.Join(dir, "cert.pem"), TLSKey: filepath.Join(dir, "key.pem")}
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	if err := errors.Join(err, certErr, keyErr, os.WriteFile(options.TLSCert, chain, 0o600),
		os.WriteFile(options.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	s := startWith(t, options)
	if _, err := s.try("GET /healthz", ""); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("a client that trusts no such certificate got %v", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	s.http.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	has(t, s.get("/v1/whoami"), "admin")
	if r, err := newClient(t, strings.Replace(s.url, "https", "http", 1), "").try("GET /healthz", ""); err == nil && r.StatusCode != http.StatusBadRequest {
		t.Errorf("plain HTTP got %s", r.Status)
	}
}

func TestABadStartSaysWhy(t *testing.T) {
	s := start(t)
	const free = "127.0.0.1:0"
	missing := filepath.Join(t.TempDir(), "missing.pem")
	for says, options := range map[string]server.Options{
		"--data-dir":     {Listen: free},
		"HOST:PORT":      {DataDir: t.TempDir(), Listen: "8470"},
		"already in use": {DataDir: t.TempDir(), Listen: strings.TrimPrefix(s.url, "http://")},
		"both":           {DataDir: t.TempDir(), Listen: free, TLSCert: missing},
		missing:          {DataDir: t.TempDir(), Listen: free, TLSCert: missing, TLSKey: missing},
		"another":        {DataDir: s.dir, Listen: free},
	} {
		if err := server.Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
	}
}
