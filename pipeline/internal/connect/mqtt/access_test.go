//go:build integration

package mqtt

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// selfSigned returns a certificate for 127.0.0.1 and its key, as PEM.
func selfSigned(name string) (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

func roundTrip(t *testing.T, env connect.Env) {
	t.Helper()
	r := open(t, env, connect.SourceDefinition{Topic: "acme/in"})
	w, err := must(NewOutput(env, connect.SinkDefinition{Topic: "acme/in"})).Open(patient(t))
	check(t, err)
	check(t, <-write(patient(t), w, "1", "2"))
	read(t, r, "1", "2")
	check(t, w.Close())
	r.close(true)
}

func refused(t *testing.T, env connect.Env, want string) string {
	t.Helper()
	input := sharedInput(env, connect.SourceDefinition{Topic: "acme/in"})
	_, in := input.Open(patient(t), "", nil)
	check(t, input.Close(false))
	_, out := must(NewOutput(env, connect.SinkDefinition{Topic: "acme/in"})).Open(patient(t))
	if in == nil || out == nil {
		t.Fatalf("let in: %v, %v", in, out)
	}
	wantError(t, in, want)
	wantError(t, out, want)
	return in.Error() + out.Error()
}

func TestTLS(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, _ int) {
		brokerCert, brokerKey := selfSigned("broker")
		cert, key := selfSigned("client")
		m := testbed.StartMosquitto(t, "certfile "+save(t, brokerCert), "keyfile "+save(t, brokerKey), "cafile "+save(t, cert), "require_certificate true")
		env := environment(t, "mqtts://"+m.Address, version)
		refused(t, env, "failed to verify certificate")
		env.Connection.Settings["ca"] = brokerCert
		refused(t, env, `MQTT connection "plant"`)
		env.Connection.Secrets = map[string]string{"cert": cert, "key": key}
		roundTrip(t, env)
		env.Connection.Settings["server_name"] = "other.invalid"
		refused(t, env, "other.invalid")
	})
}

func TestPassword(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, _ int) {
		passwords := save(t, "")
		testbed.Run(t, "mosquitto_passwd", "-b", passwords, "plant", "s3cret-right")
		m := testbed.StartMosquitto(t, "password_file "+passwords)
		var log bytes.Buffer
		env := environment(t, m.URL, version)
		env.Logger = slog.New(slog.NewTextHandler(&log, nil))
		env.Connection.Secrets = map[string]string{"username": "plant", "password": "s3cret-wrong"}
		shown := refused(t, env, "refused the client: not authorized")
		env.Connection.Secrets["password"] = "s3cret-right"
		roundTrip(t, env)

		// A password that stops working ends the reader, so that the job's status says so.
		r := open(t, env, connect.SourceDefinition{Topic: "acme/in"})
		m.Stop()
		testbed.Run(t, "mosquitto_passwd", "-b", passwords, "plant", "changed")
		m.Start()
		_, err := r.Next(patient(t))
		wantError(t, err, "not authorized")
		wantError(t, r.input.Fault(""), "not authorized")
		r.close(false)
		shown += log.String() + err.Error()
		if strings.Contains(shown, "s3cret") {
			t.Errorf("a password is shown: %s", shown)
		}
	})
}
