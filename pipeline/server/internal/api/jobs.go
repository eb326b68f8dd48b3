package api

import (
	"strconv"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

func listJobs(c *call) ([]spec.JobInfo, error)       { return c.tenant.Jobs(), nil }
func getJob(c *call) (spec.JobInfo, error)           { return c.tenant.Job(c.job()) }
func deleteJob(c *call) error                        { return c.tenant.DeleteJob(c.job()) }
func startJob(c *call) (spec.JobInfo, error)         { return c.tenant.StartJob(c.ctx(), c.job()) }
func stopJob(c *call) (spec.JobInfo, error)          { return c.tenant.StopJob(c.ctx(), c.job()) }
func restartJob(c *call) (spec.JobInfo, error)       { return c.tenant.RestartJob(c.ctx(), c.job()) }
func endShadow(c *call) error                        { return c.tenant.EndShadow(c.job()) }
func listRevisions(c *call) ([]spec.Revision, error) { return c.tenant.Revisions(c.job()) }
func clearDeadLetterLog(c *call) error               { return c.tenant.ClearDeadLetters(c.job()) }

func explain(c *call, event []byte) (any, error) {
	if err := c.takeSlot(c.load.replying); err != nil {
		return nil, err
	}
	return c.tenant.Explain(c.ctx(), c.job(), event)
}

func evaluate(c *call, events []byte) (*spec.Evaluation, error) {
	// A call with a few events waits for no large reply.
	const smallBytes = 4 << 10
	if len(events) > smallBytes {
		if err := c.takeSlot(c.load.replying); err != nil {
			return nil, err
		}
	}
	return c.tenant.Evaluate(c.ctx(), c.job(), c.query.Get(records.Name), events, c.flag(dryRun.Name))
}

func getJobStatus(c *call) (spec.JobStatus, error) {
	info, err := getJob(c)
	return info.Status, err
}

func (c *call) put() tenant.Put {
	return tenant.Put{By: c.by(), Stopped: c.flag(stopped.Name), Shadow: c.flag(shadow.Name), DryRun: c.flag(dryRun.Name)}
}

func createJob(c *call, job spec.Job) (spec.JobInfo, error) {
	return create(c, "job", job.Name, c.tenant.Job, func() (spec.JobInfo, error) { return c.tenant.PutJob(c.ctx(), job, c.put()) })
}

func putJob(c *call, job spec.Job) (info spec.JobInfo, _ error) {
	if err := c.named("job", &job.Name); err != nil {
		return info, err
	}
	c.load.defining.RLock()
	defer c.load.defining.RUnlock()
	return c.tenant.PutJob(c.ctx(), job, c.put())
}

type rollback struct {
	Revision int `json:"revision,omitempty" doc:"The default is the one that was in force before the present one."`
}

func rollBackJob(c *call, to rollback) (spec.JobInfo, error) {
	return c.tenant.Rollback(c.ctx(), c.job(), to.Revision, c.by())
}

func getRevision(c *call) (spec.Revision, error) {
	revisions, err := listRevisions(c)
	if err != nil {
		return spec.Revision{}, err
	}
	number := c.r.PathValue("number")
	for _, revision := range revisions {
		if strconv.Itoa(revision.Number) == number {
			return revision, nil
		}
	}
	return spec.Revision{}, apierror.Errorf(apierror.NotFound, "the job %q has no revision %q", c.job(), human.Clip(number, maxRepeated))
}

func watched[T any](c *call, list func(*watch.Job) []T) ([]T, error) {
	job, err := c.tenant.Watch(c.job())
	if err != nil {
		return nil, err
	}
	return list(job), nil
}

func listRates(c *call) ([]spec.Rate, error)         { return watched(c, (*watch.Job).Rates) }
func listDecisions(c *call) ([]spec.Recent, error)   { return watched(c, (*watch.Job).Decisions) }
func listDeadLetters(c *call) ([]spec.Recent, error) { return watched(c, (*watch.Job).DeadLetters) }

func listLogs(c *call) ([]spec.LogLine, error) {
	return watched(c, func(job *watch.Job) []spec.LogLine { return job.Logs(c.number(afterLine.Name)) })
}

func getDeadLetterLog(c *call) error {
	content, err := c.tenant.DeadLetterLog(c.job())
	if err != nil {
		return err
	}
	return c.download(c.job()+"-dead-letters.ndjson", content)
}
