// Package control keeps the server's definitions, checks them against grants and
// quotas, and makes the flows follow them. It knows no HTTP, and trusts its caller
// to have checked who is asking.
//
// A method that changes a definition returns once the change is durable. An error
// that is a [*spec.Error] is for the caller's eyes; any other is internal.
package control

import (
	"context"
	"io"
	"log/slog"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// Options set up a [Server].
type Options struct {
	DataDir string
	// Workers is the number of workers; 0 means one for each core.
	Workers int
	// AdminToken, if set, is accepted as the admin's, and is not stored.
	AdminToken string
	Logger     *slog.Logger
}

// Server is safe for concurrent use, as are its tenants.
type Server struct{}

// Open brings every job back to its expected status. generated is the admin's
// token, if there was none and one was made.
func Open(Options) (server *Server, generated string, err error) { panic("todo") }

// Close drains the jobs until ctx ends.
func (s *Server) Close(ctx context.Context) error { panic("todo") }

// Authenticate returns the token that has a secret.
func (s *Server) Authenticate(secret string) (spec.Token, bool) { panic("todo") }

// CreateToken makes a token with the given Tenant, Role and Name.
func (s *Server) CreateToken(spec.Token) (spec.Token, error) { panic("todo") }

// Tokens lists a tenant's tokens, or for "" the admin's.
func (s *Server) Tokens(tenant string) ([]spec.Token, error) { panic("todo") }

// RevokeToken ends one of those tokens.
func (s *Server) RevokeToken(tenant, id string) error { panic("todo") }

// Connections lists the connections, without the values of their secrets.
func (s *Server) Connections() []spec.Connection { panic("todo") }

// PutConnection adds or replaces a connection. Its users take up the change.
func (s *Server) PutConnection(spec.Connection) error { panic("todo") }

// DeleteConnection removes a connection that is granted to no tenant.
func (s *Server) DeleteConnection(name string) error { panic("todo") }

// Tenants lists the tenants by name.
func (s *Server) Tenants() []*Tenant { panic("todo") }

// Tenant finds a tenant.
func (s *Server) Tenant(name string) (*Tenant, error) { panic("todo") }

// PutTenant adds or changes a tenant. What loses its grant stops at once.
func (s *Server) PutTenant(spec.Tenant) error { panic("todo") }

// DeleteTenant stops a tenant's jobs, and removes all that it has.
func (s *Server) DeleteTenant(name string) error { panic("todo") }

// Tenant is one tenant's objects.
type Tenant struct{}

// Info describes the tenant.
func (t *Tenant) Info() spec.TenantInfo { panic("todo") }

// Export writes an archive of the files, streams, jobs and revisions.
func (t *Tenant) Export(io.Writer) error { panic("todo") }

// Import fills a tenant that has no streams or jobs from such an archive, under its own grants and quotas.
func (t *Tenant) Import(ctx context.Context, archive io.Reader, by string) error { panic("todo") }

// Files lists the uploaded files.
func (t *Tenant) Files() []spec.FileInfo { panic("todo") }

// PutFile stores a file. No job changes until it is put again.
func (t *Tenant) PutFile(name string, content io.Reader) (spec.FileInfo, error) { panic("todo") }

// File opens an uploaded file or, given a hash, the content that some revision holds under that name.
func (t *Tenant) File(name, sha256 string) (io.ReadCloser, error) { panic("todo") }

// DeleteFile removes a file. Revisions keep their copies.
func (t *Tenant) DeleteFile(name string) error { panic("todo") }

// Streams lists the streams.
func (t *Tenant) Streams() []spec.StreamInfo { panic("todo") }

// Stream finds a stream.
func (t *Tenant) Stream(name string) (spec.StreamInfo, error) { panic("todo") }

// PutStream adds or replaces a stream.
func (t *Tenant) PutStream(context.Context, spec.Stream) (spec.StreamInfo, error) { panic("todo") }

// DeleteStream removes a stream that no job names.
func (t *Tenant) DeleteStream(name string) error { panic("todo") }

// Push adds a request's body to an HTTP stream, and returns the number of messages once they are durable.
func (t *Tenant) Push(ctx context.Context, stream string, body []byte) (int, error) { panic("todo") }

// Jobs lists the jobs.
func (t *Tenant) Jobs() []spec.JobInfo { panic("todo") }

// Job finds a job.
func (t *Tenant) Job(name string) (spec.JobInfo, error) { panic("todo") }

// Put says how a job's definition is to be taken.
type Put struct {
	// By names the token.
	By string
	// Stopped keeps a new job from starting. An existing job keeps its expected status.
	Stopped bool
	// Shadow runs the revision beside the one in force, and not in its place.
	Shadow bool
	// DryRun only checks.
	DryRun bool
}

// PutJob checks a definition with the files as they are now, and makes it the next
// revision, unless nothing differs. The revision starts after PutJob has returned.
func (t *Tenant) PutJob(context.Context, spec.Job, Put) (spec.JobInfo, error) { panic("todo") }

// Rollback makes a copy of an earlier revision, or of the shadow one, the next.
// 0 stands for the one that was in force before the present one.
func (t *Tenant) Rollback(ctx context.Context, job string, revision int, by string) (spec.JobInfo, error) {
	panic("todo")
}

// EndShadow stops a job's shadow revision.
func (t *Tenant) EndShadow(job string) error { panic("todo") }

// StartJob, like StopJob and RestartJob, sets the expected status and does not wait for it.
func (t *Tenant) StartJob(ctx context.Context, name string) (spec.JobInfo, error) { panic("todo") }

// StopJob stops a job.
func (t *Tenant) StopJob(ctx context.Context, name string) (spec.JobInfo, error) { panic("todo") }

// RestartJob restarts a job.
func (t *Tenant) RestartJob(ctx context.Context, name string) (spec.JobInfo, error) { panic("todo") }

// DeleteJob removes a job with its revisions, position and state.
func (t *Tenant) DeleteJob(name string) error { panic("todo") }

// Revisions lists a job's revisions, newest first.
func (t *Tenant) Revisions(job string) ([]spec.Revision, error) { panic("todo") }

// Watch returns a job's rates, recent decisions, dead letters and log.
func (t *Tenant) Watch(job string) (*watch.Job, error) { panic("todo") }

// DeadLetterLog opens the dead letters that the server has kept for a job, as lines of JSON.
func (t *Tenant) DeadLetterLog(job string) (io.ReadCloser, error) { panic("todo") }

// ClearDeadLetters removes them.
func (t *Tenant) ClearDeadLetters(job string) error { panic("todo") }

// Evaluate decides JSON records inline.
func (t *Tenant) Evaluate(ctx context.Context, job string, body []byte, dryRun bool) (*spec.Evaluation, error) {
	panic("todo")
}

// Explain says why a job's rules decide a JSON event as they do, with the windows as they are now.
func (t *Tenant) Explain(ctx context.Context, job string, event []byte) (any, error) { panic("todo") }

// Try explains an event under rules that are in no job.
func (t *Tenant) Try(context.Context, spec.Trial) (any, error) { panic("todo") }
