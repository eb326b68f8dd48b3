package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const followInterval = 500 * time.Millisecond

func (c *Client) jobs(ctx context.Context) (route, error) {
	tenant, err := c.tenant(ctx, "")
	return tenantAt(tenant).to("jobs"), err
}

// job returns a job's route and its present status.
func (c *Client) job(ctx context.Context, name string) (route, spec.JobStatus, error) {
	at, err := c.jobs(ctx)
	if err != nil {
		return at, spec.JobStatus{}, err
	}
	status, err := get[spec.JobStatus](ctx, c, at.to(name, "status"))
	return at.to(name), status, err
}

// ListJobs prints the tenant's jobs.
func (c *Client) ListJobs(ctx context.Context) error {
	at, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	header := []any{"JOB", "EXPECTED", "STATUS", "REVISION", "RECORDS", "MATCHED", "REJECTED", "NOTE"}
	return showList(ctx, c, at, header, func(job spec.JobInfo) []any {
		s, note := job.Status, job.Status.UpdateError
		switch {
		case s.Runtime == spec.Failed:
			note = s.LastError
		case note != "":
			note = fmt.Sprintf("revision %d failed: %s", s.LatestRevision, note)
		case s.Shadow != nil:
			note = fmt.Sprintf("revision %d in shadow", s.Shadow.Revision)
		}
		return []any{job.Name, s.Expected, s.Runtime, s.Revision, s.Counters.Records, s.Counters.Matched, s.Counters.Rejected, brief(note)}
	})
}

// JobStatus prints what a job is doing.
func (c *Client) JobStatus(ctx context.Context, name string) error {
	_, s, err := c.job(ctx, name)
	if err != nil {
		return err
	}
	var p page
	p.row("Job", name)
	p.row("Status", fmt.Sprintf("%s (expected: %s)", s.Runtime, s.Expected))
	if !s.Since.IsZero() {
		p.row("Since", s.Since)
	}
	p.row("Revision", fmt.Sprintf("%d (latest: %d)", s.Revision, s.LatestRevision))
	for _, fact := range [][2]string{{"Update error", s.UpdateError}, {"Last error", s.LastError}} {
		for line := range strings.Lines(fact[1]) {
			p.row(fact[0], strings.TrimSuffix(line, "\n"))
		}
	}
	if !s.RetryAt.IsZero() {
		p.row("Next try", s.RetryAt)
	}
	p.row("Restarts", s.Restarts)
	n := s.Counters
	p.row("Records", fmt.Sprintf("%d: %d decided (%d matched), %d rejected, %d duplicates", n.Records, n.Decided, n.Matched, n.Rejected, n.Duplicates))
	if n.Timers+n.OpenWaits+n.LateExpects+n.Suppressed > 0 {
		p.row("Patterns", fmt.Sprintf("%d timers, %d open waits, %d late expects, %d suppressed", n.Timers, n.OpenWaits, n.LateExpects, n.Suppressed))
	}
	if n.Dropped > 0 {
		p.row("Dropped", n.Dropped)
	}
	p.row("Decisions", mostFirst(n.Decisions))
	p.row("Matches", mostFirst(n.RuleMatches))
	for _, input := range s.Inputs {
		p.row("Stream", fmt.Sprintf("%s: %s, %d bytes buffered", input.Stream, input.State, input.BufferedBytes))
		for _, gap := range input.Gaps {
			p.row("Gap", fmt.Sprintf("%s: %s, %d messages or more: %s", input.Stream, stretch(gap), gap.Messages, gap.Reason))
		}
	}
	for _, w := range s.Windows {
		text := fmt.Sprintf("%s by %s over %d s: %d entities, %d bytes", w.Function, strings.Join(w.Entity, ", "), w.Seconds, w.Entities, w.Bytes)
		if w.WarmingSeconds > 0 {
			text += fmt.Sprintf(", warming for %d s more", w.WarmingSeconds)
		}
		p.row("Window", text)
	}
	if shadow := s.Shadow; shadow != nil {
		p.row("Shadow", fmt.Sprintf("revision %d disagrees on %d of %d", shadow.Revision, shadow.Disagreements, shadow.Compared))
		for _, change := range shadow.Changes {
			p.row("Shadow", fmt.Sprintf("%s to %s: %d", change.From, change.To, change.Count))
		}
	}
	for _, warning := range s.Warnings {
		p.row("Warning", warning)
	}
	return c.show(s, &p)
}

func mostFirst(counts map[string]int64) string {
	const most = 10
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %d", name, counts[name])
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}

// Revisions prints a job's revisions, newest first.
func (c *Client) Revisions(ctx context.Context, name string) error {
	at, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	return showList(ctx, c, at.to(name, "revisions"), []any{"REVISION", "STATE", "CREATED", "BY", "RULES", "NOTE"}, func(r spec.Revision) []any {
		return []any{r.Number, r.State, r.Created, r.By, r.Job.Rules, cause(cmp.Or(r.Error, r.Note))}
	})
}

// StartJob starts a job, and waits until it runs or fails.
func (c *Client) StartJob(ctx context.Context, name string) error {
	return c.act(ctx, name, "start", nil)
}

// StopJob stops a job, and waits for that.
func (c *Client) StopJob(ctx context.Context, name string) error {
	return c.act(ctx, name, "stop", nil)
}

// RestartJob restarts a job, and waits until it runs or fails.
func (c *Client) RestartJob(ctx context.Context, name string) error {
	return c.act(ctx, name, "restart", nil)
}

// Rollback restores a revision, or for 0 the one before the present one, and waits for the outcome.
func (c *Client) Rollback(ctx context.Context, name string, revision int) error {
	if revision == 0 {
		return c.act(ctx, name, "rollback", nil)
	}
	return c.act(ctx, name, "rollback", map[string]int{"revision": revision})
}

func (c *Client) act(ctx context.Context, name, verb string, body any) error {
	at, before, err := c.job(ctx, name)
	if err != nil {
		return err
	}
	var info spec.JobInfo
	if err := c.call(ctx, http.MethodPost, at.to(verb), body, &info); err != nil {
		return err
	}
	if verb == "rollback" && info.Status.LatestRevision > before.LatestRevision {
		err = c.awaitRevision(ctx, at, info.Status.LatestRevision)
	}
	var status spec.JobStatus
	if err == nil {
		status, err = c.awaitStatus(ctx, at, func(s spec.JobStatus) bool {
			unmoved := s.Runtime == before.Runtime && s.Since.Equal(before.Since)
			return verb == "restart" && unmoved || sameFailure(before, s)
		})
	}
	if err != nil {
		return fmt.Errorf("job %s: %w", name, err)
	}
	return c.show(status, sentence("job %s is %s, at revision %d", name, status.Runtime, status.Revision))
}

// DeleteJob removes a job with its revisions, position and state.
func (c *Client) DeleteJob(ctx context.Context, name string) error {
	at, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	return c.remove(ctx, at.to(name), sentence("deleted job %s", name))
}

func (c *Client) remove(ctx context.Context, at route, done *page) error {
	if err := c.call(ctx, http.MethodDelete, at, nil, nil); err != nil {
		return err
	}
	return c.show(map[string]string{"deleted": at.last()}, done)
}

// Logs prints a job's log, and with follow goes on until ctx ends.
func (c *Client) Logs(ctx context.Context, name string, follow bool) error {
	at, err := c.jobs(ctx)
	if err != nil {
		return err
	}
	var last spec.LogLine
	for {
		// The last line is asked for again: numbers start afresh with the server, and its absence shows that.
		lines, err := list[spec.LogLine](ctx, c, at.to(name, "logs").with("after", strconv.FormatInt(max(last.Sequence-1, 0), 10)), "lines")
		if err != nil {
			return err
		}
		if last.Sequence > 0 && (len(lines) == 0 || lines[0].Sequence == last.Sequence && !lines[0].Time.Equal(last.Time)) {
			last = spec.LogLine{}
			continue
		}
		for _, line := range lines {
			if line.Sequence <= last.Sequence {
				continue
			}
			if err := c.show(line, sentence("%s %-5s %s", line.Time.Local().Format(time.DateTime), strings.ToUpper(line.Level), line.Message)); err != nil {
				return err
			}
			last = line
		}
		if !follow {
			return nil
		}
		if err := sleep.For(ctx, followInterval); err != nil {
			return err
		}
	}
}
