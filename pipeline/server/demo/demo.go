// Package demo runs a server with two tenants and made-up traffic. It sets them up
// and feeds them as any user would, through the public API.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/client"
)

//go:generate wat2wasm project/payments/luhn.wat -o project/payments/luhn.wasm
//go:embed project
var project embed.FS

// Options set up a demo. Their tags are the flags of "sluice demo".
type Options struct {
	// Listen is by default [server.DefaultListen], or a free port if that is taken.
	Listen string `flag:"listen" help:"serve on {ADDRESS}, written HOST:PORT; by default 127.0.0.1:8470, or a free port if that is taken"`
	// DataDir must be missing, empty or an earlier demo's.
	DataDir string `flag:"data-dir" help:"keep the data in {DIR}; by default a temporary folder, which is removed at exit"`
	// Logger takes the server's log. Nil discards it.
	Logger *slog.Logger
	// Ready, if set, is called once the jobs run.
	Ready func(Access)
}

// Access is how to reach a demo.
type Access struct {
	// URL is the server's, and Token the admin's, which ends with the demo.
	URL, Token string
	// Project is the folder with the apply files and rules.
	Project string
}

// Console returns the address that opens the console, signed in.
func (a Access) Console() string { return a.URL + "/console/#token=" + a.Token }

// Run serves until ctx ends, and then returns nil.
func Run(ctx context.Context, o Options) error { return run(ctx, o, server.DefaultListen) }

func run(ctx context.Context, o Options, preferred string) (err error) {
	if o.DataDir == "" {
		if o.DataDir, err = os.MkdirTemp("", "sluice-demo-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(o.DataDir)) }()
	}
	access := Access{Token: rand.Text(), Project: filepath.Join(o.DataDir, "demo-project")}
	if entries, _ := os.ReadDir(o.DataDir); len(entries) > 0 {
		if _, err := os.Stat(access.Project); err != nil {
			return fmt.Errorf("%s is neither empty nor an earlier demo's, and the demo would change its tenants; give another --data-dir", o.DataDir)
		}
	}
	if err := os.MkdirAll(access.Project, 0o700); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	ready := make(chan string, 1)
	group.Go(func() error {
		options := server.Options{DataDir: o.DataDir, Listen: cmp.Or(o.Listen, preferred), AdminToken: access.Token,
			Logger: o.Logger, Ready: func(url string) { ready <- url }}
		err := server.Run(groupCtx, options)
		if o.Listen == "" && errors.Is(err, syscall.EADDRINUSE) {
			options.Listen = "127.0.0.1:0"
			err = server.Run(groupCtx, options)
		}
		return err
	})
	group.Go(func() error {
		select {
		case <-groupCtx.Done():
			return nil
		case access.URL = <-ready:
		}
		if err := o.play(groupCtx, access); groupCtx.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}

func (o *Options) play(ctx context.Context, access Access) error {
	c, err := client.New(client.Options{Server: access.URL, Token: access.Token}, io.Discard)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := deploy(ctx, c, access.Project); err != nil {
		return fmt.Errorf("cannot set up the demo: %w", err)
	}
	if o.Ready != nil {
		o.Ready(access)
	}
	return generate(ctx, c, cmp.Or(o.Logger, slog.New(slog.DiscardHandler)))
}

// deploy gives fraud-screen a history: a lenient first revision, the present one, and a stricter shadow.
func deploy(ctx context.Context, c *client.Client, folder string) error {
	files, err := fs.Sub(project, "project")
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(folder), os.CopyFS(folder, files)); err != nil {
		return err
	}
	present, err := fs.ReadFile(files, "payments/fraud.yaml")
	if err != nil {
		return err
	}
	first, _, _ := strings.Cut(string(present), "\n    - id: foreign_online")
	for _, step := range []struct{ rules, text, apply string }{
		{"fraud.yaml", strings.NewReplacer(`"1.1.0"`, `"1.0.0"`, "value: 600", "value: 1500").Replace(first), "deploy.yaml"},
		{"fraud.yaml", string(present), "deploy.yaml"},
		{"fraud-next.yaml", strings.NewReplacer(`"1.1.0"`, `"1.2.0"`, "value: 600", "value: 400", "gte, value: 4}", "gte, value: 2}").Replace(string(present)), "candidate.yaml"},
	} {
		if err := os.WriteFile(filepath.Join(folder, "payments", step.rules), []byte(step.text), 0o600); err != nil {
			return err
		}
		if err := c.Apply(ctx, client.ApplyOptions{File: filepath.Join(folder, step.apply)}); err != nil {
			return err
		}
	}
	return nil
}
