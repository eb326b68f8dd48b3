// Package server hosts many tenants' rules in one process, behind a REST API and
// a console. See docs/server.md.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/api"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

// DefaultListen is the address of a server that is given none.
const DefaultListen = "127.0.0.1:8470"

// Together these stay below the 30 seconds after which most supervisors kill.
const (
	requestGrace = 5 * time.Second
	jobGrace     = 20*time.Second - tenant.Patience
)

// Options set up a server. Their tags are the flags of "sluice serve".
type Options struct {
	// DataDir holds all that the server keeps. It is made if it is missing.
	DataDir string `flag:"data-dir" help:"keep definitions, files, positions and state in {DIR}"`
	Listen  string `flag:"listen" default:"127.0.0.1:8470" help:"serve on {ADDRESS}, written HOST:PORT; port 0 takes a free one"`
	// TLSCert and TLSKey name PEM files. Without them, tokens and events travel in the clear.
	TLSCert string `flag:"tls-cert" help:"serve HTTPS with the certificate chain in the PEM {FILE}"`
	TLSKey  string `flag:"tls-key" help:"the PEM {FILE} with the certificate's key"`
	Workers int    `flag:"workers" key:"engine.threads,engine.workers" help:"decide on {N} workers, which all tenants share; 0 uses all cores"`
	// AdminToken is accepted as the admin's, and is not stored. Without it, the
	// first start makes one and writes it to the file admin-token in DataDir.
	AdminToken string `env:"SLUICE_ADMIN_TOKEN"`
	// SecretsKey encrypts the connections' secrets on disk. It has at least 32 characters and no spaces. Earlier
	// keys may follow it after white space, to change from them. SecretsKeyFile holds the same, and wins over it.
	SecretsKey     string `env:"SLUICE_SECRETS_KEY"`
	SecretsKeyFile string `flag:"secrets-key-file" help:"encrypt the connections' secrets with the key in {FILE}, in place of $SLUICE_SECRETS_KEY"`
	// ForgetSecrets lets a server start whose key is lost.
	ForgetSecrets bool `flag:"forget-secrets" help:"empty the secrets that the key does not decrypt, which must then be put again"`
	// Logger takes the server's log, and that of every job. Nil discards them.
	Logger *slog.Logger
	// Ready, if set, is called with the server's URL once it answers.
	Ready func(url string)
}

// Run serves until ctx ends, and then finishes the work in hand and returns nil.
func Run(ctx context.Context, o Options) (err error) {
	if o.DataDir == "" {
		return errors.New("the server needs a folder for its data: give --data-dir")
	}
	log := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	secure, err := o.tlsConfig()
	if err != nil {
		return err
	}
	keys, err := o.secretKeys()
	if err != nil {
		return err
	}
	// The port comes first, so that no job starts in a server that nobody can reach.
	listener, err := listen(cmp.Or(o.Listen, DefaultListen))
	if err != nil {
		return err
	}
	defer listener.Close()

	core, generated, err := tenant.Open(tenant.Options{
		DataDir: o.DataDir, Workers: o.Workers, AdminToken: o.AdminToken, SecretKeys: keys, ForgetSecrets: o.ForgetSecrets, Logger: log,
	})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobGrace)
		defer cancel()
		err = errors.Join(err, core.Close(ctx))
	}()
	if err := o.handOver(core, generated, log); err != nil {
		return err
	}
	trail := audit.Open(filepath.Join(o.DataDir, store.AuditFile), audit.MaxBytes, log)
	defer func() { err = errors.Join(err, trail.Close()) }()

	web := api.NewServer(api.Options{Control: core, Audit: trail, Logger: log})
	url := announce(listener.Addr(), secure != nil, log)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	served := make(chan error, 1)
	go func() { served <- web.Serve(listener) }()
	defer stop(ctx, web)
	if o.Ready != nil {
		o.Ready(url)
	}
	select {
	case err := <-served:
		return fmt.Errorf("cannot serve any longer: %w", err)
	case <-ctx.Done():
		log.Info("stopping")
		return nil
	}
}

func listen(address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("cannot listen on %q: write HOST:PORT, such as %s", address, DefaultListen)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve: %w", err)
	}
	return listener, nil
}

// announce logs the server's URL, and returns it.
func announce(address net.Addr, secure bool, log *slog.Logger) string {
	url := "http://" + address.String()
	if secure {
		url = "https://" + address.String()
	} else if tcp, ok := address.(*net.TCPAddr); !ok || !tcp.IP.IsLoopback() {
		log.Warn("SERVING PLAIN HTTP BEYOND LOOPBACK: anyone on the network can read tokens and events; give --tls-cert and --tls-key")
	}
	log.Info("serving", "url", url)
	return url
}

func (o *Options) tlsConfig() (*tls.Config, error) {
	switch {
	case o.TLSCert == "" && o.TLSKey == "":
		return nil, nil
	case o.TLSCert == "" || o.TLSKey == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	pair, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate %s with the key %s: %w", o.TLSCert, o.TLSKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// stop cuts off the requests that outlast their grace. None of them has been acknowledged.
func stop(ctx context.Context, web *http.Server) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestGrace)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		_ = web.Close()
	}
}
