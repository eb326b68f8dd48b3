package client

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// await asks until check has an error or nothing more to wait for.
func (c *Client) await(ctx context.Context, check func() (waiting string, _ error)) error {
	deadline := time.Now().Add(c.timeout)
	backoff := sleep.Backoff{Least: 2 * time.Millisecond, Most: 250 * time.Millisecond}
	for {
		waiting, err := check()
		if waiting == "" || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting after %v, though the server goes on: %s", c.timeout, waiting)
		}
		if err := sleep.For(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}

func (c *Client) revision(ctx context.Context, job route, number int) (spec.Revision, error) {
	return get[spec.Revision](ctx, c, job.to("revisions", strconv.Itoa(number)))
}

// awaitRevision waits until a revision has taken effect, or has failed to.
func (c *Client) awaitRevision(ctx context.Context, job route, number int) error {
	return c.await(ctx, func() (string, error) {
		switch revision, err := c.revision(ctx, job, number); {
		case err != nil:
			return "", err
		case revision.State == spec.Failed:
			return "", fmt.Errorf("revision %d failed, and the one before it stays in force: %s", number, revision.Error)
		case revision.State == "pending":
			return fmt.Sprintf("revision %d is pending", number), nil
		}
		return "", nil
	})
}

// awaitStatus waits until a job does what it is expected to, or fails. A status that
// is stale still tells of the time before the request.
func (c *Client) awaitStatus(ctx context.Context, job route, stale func(spec.JobStatus) bool) (s spec.JobStatus, err error) {
	err = c.await(ctx, func() (_ string, err error) {
		s, err = get[spec.JobStatus](ctx, c, job.to("status"))
		switch {
		case err != nil:
			return "", err
		case stale(s):
		case s.Runtime == s.Expected:
			return "", nil
		case s.Runtime == spec.Failed && s.Expected == spec.Running:
			return "", fmt.Errorf("revision %d does not run, and the server keeps trying: %s", s.Revision, s.LastError)
		}
		if s.Runtime == spec.Failed {
			return "it has failed: " + s.LastError, nil
		}
		return "it is " + s.Runtime, nil
	})
	return s, err
}

// sameFailure says that a job has failed, and not since before.
func sameFailure(before, now spec.JobStatus) bool {
	return now.Runtime == spec.Failed && now.LastErrorAt.Equal(before.LastErrorAt) && before.Runtime == spec.Failed
}
