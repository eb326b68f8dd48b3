package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/client"
	"github.com/sluice-rules/sluice/pipeline/server/demo"
)

type (
	logsOptions struct {
		Follow bool `flag:"follow" help:"go on printing lines as they come"`
	}
	rollbackOptions struct {
		Revision int `flag:"revision" min:"1" help:"restore revision {N}, or promote it if it is the shadow; by default the one before the present one"`
	}
	archiveOptions struct {
		File string `flag:"file,f" help:"the archive's {FILE}"`
	}
	confirmOptions struct {
		Yes bool `flag:"yes" help:"confirm that all the tenant's jobs, files and tokens are to go"`
	}
	tokenOptions struct {
		Role string `flag:"role" enum:"deploy,ingest,read,admin" help:"the token's {ROLE}: %s"`
		Name string `flag:"name" help:"a {NAME} that stands for the token in revisions and the audit log"`
	}
)

// request is what a command that talks to a server has to work with.
type request struct {
	*client.Client
	ctx  context.Context
	name string
}

func remoteCommands() []*cli.Command {
	return []*cli.Command{
		remote("apply", "make a server match a file of streams and jobs", "-f FILE",
			func(r request, o client.ApplyOptions) error { return r.Apply(r.ctx, o) }),
		remote("backup", "copy all that a running server keeps to an archive", "-f FILE", func(r request, o archiveOptions) error {
			if o.File == "" {
				return errors.New("name the archive, as in: sluice backup -f backup.tar.gz")
			}
			return r.Backup(r.ctx, o.File)
		}),
		group("job", "list, start, stop and roll back a server's jobs", "COMMAND [options]",
			listing("job list", "list the tenant's jobs", (*client.Client).ListJobs),
			named("job status", "show what a job is doing", "NAME", (*client.Client).JobStatus),
			named("job start", "start a job, and wait until it runs", "NAME", (*client.Client).StartJob),
			named("job stop", "stop a job, which keeps its position", "NAME", (*client.Client).StopJob),
			named("job restart", "stop and start a job", "NAME", (*client.Client).RestartJob),
			named("job revisions", "list a job's revisions", "NAME", (*client.Client).Revisions),
			remote("job rollback", "restore an earlier revision", "NAME",
				func(r request, o rollbackOptions) error { return r.Rollback(r.ctx, r.name, o.Revision) }),
			remote("job logs", "print a job's log", "NAME", func(r request, o logsOptions) error { return r.Logs(r.ctx, r.name, o.Follow) }),
			named("job delete", "delete a job with its revisions, position and state", "NAME", (*client.Client).DeleteJob)),
		group("tenant", "create, show, export and import a server's tenants", "COMMAND [options]",
			listing("tenant list", "list the tenants", (*client.Client).ListTenants),
			named("tenant create", "add a tenant with the default quotas", "NAME", (*client.Client).CreateTenant),
			named("tenant show", "show a tenant's grants, quotas and usage", "[NAME]", (*client.Client).ShowTenant),
			remote("tenant delete", "delete a tenant with all that it has", "NAME --yes", func(r request, o confirmOptions) error {
				if !o.Yes {
					return fmt.Errorf("this deletes every job, file and token of %s for good; add --yes to go on", r.name)
				}
				return r.DeleteTenant(r.ctx, r.name)
			}),
			named("tenant recover", "go on without what is damaged in a tenant's positions, windows and logs", "NAME", (*client.Client).RecoverTenant),
			archiving("tenant export", "write a tenant's files, streams, jobs and revisions to an archive", (*client.Client).Export),
			archiving("tenant import", "fill an empty tenant from an archive", (*client.Client).Import)),
		group("token", "create, list and revoke a server's tokens", "COMMAND [options]",
			listing("token list", "list a tenant's tokens, or without --tenant the admin's", (*client.Client).ListTokens),
			remote("token create", "make a token, and print it this once", "--role ROLE [--tenant TENANT]",
				func(r request, o tokenOptions) error { return r.CreateToken(r.ctx, o.Role, o.Name) }),
			named("token revoke", "end a token", "ID", (*client.Client).RevokeToken)),
	}
}

func demoCommand(screen *screen) *cli.Command {
	return command("demo", "run a server with two tenants, made-up traffic and a console", "[options]",
		func(c *cli.Context, options demo.Options) error {
			options.Logger = slog.New(slog.NewTextHandler(screen, &slog.HandlerOptions{Level: slog.LevelWarn}))
			options.Ready = func(a demo.Access) {
				fmt.Printf("The demo is running. Open the console:\n\n  %s\n\nOr, in another terminal:\n\n"+
					"  export SLUICE_SERVER=%s SLUICE_TOKEN=%s\n  sluice job list --tenant payments\n\n"+
					"Its rules and its deploy.yaml are in %s.\nCtrl-C stops it.\n", a.Console(), a.URL, a.Token, output.Printable(a.Project))
			}
			if err := demo.Run(c.Context, options); err != nil {
				screen.complain(err)
				return reported{err}
			}
			return nil
		})
}

func listing(path, usage string, list func(*client.Client, context.Context) error) *cli.Command {
	return remote(path, usage, "", func(r request, _ struct{}) error { return list(r.Client, r.ctx) })
}

func named(path, usage, synopsis string, act func(*client.Client, context.Context, string) error) *cli.Command {
	return remote(path, usage, synopsis, func(r request, _ struct{}) error { return act(r.Client, r.ctx, r.name) })
}

func archiving(path, usage string, move func(*client.Client, context.Context, string, string) error) *cli.Command {
	return remote(path, usage, "[NAME] -f FILE", func(r request, o archiveOptions) error {
		if o.File == "" {
			return errors.New("name the archive, as in: sluice " + path + " -f tenant.tar.gz")
		}
		return move(r.Client, r.ctx, r.name, o.File)
	})
}

// remoteOptions are those of a command that talks to a server.
type remoteOptions[T any] struct {
	Own T `is:"inline"`
	client.Options
	Argument string `flag:"argument" is:"argument,hidden" kind:"NAME or ID"`
}

// remote is such a command. It takes a bare name if its synopsis starts with NAME or ID,
// or with [NAME] if that may be left out.
func remote[T any](path, usage, synopsis string, action func(request, T) error) *cli.Command {
	first, _, _ := strings.Cut(synopsis, " ")
	required := first == "NAME" || first == "ID"
	command := plainCommand(path, usage, strings.TrimSpace(synopsis+" [options]"), func(c *cli.Context, o remoteOptions[T]) error {
		if required && o.Argument == "" {
			return fmt.Errorf("%s takes one %s, as in: sluice %[1]s %[3]s", path, first, synopsis)
		}
		server, err := client.New(o.Options, os.Stdout)
		if err != nil {
			return err
		}
		defer server.Close()
		return action(request{server, c.Context, o.Argument}, o.Own)
	})
	if !required && first != "[NAME]" {
		command.Flags = command.Flags[:len(command.Flags)-1] // That is Argument.
	}
	return command
}
