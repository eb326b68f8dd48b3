package tenant

import (
	"cmp"
	"context"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/explain"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Evaluate decides JSON records inline. If records is set, it is their path in a wrapper.
func (set *jobSet) Evaluate(ctx context.Context, job, records string, body []byte, dryRun bool) (_ *spec.Evaluation, err error) {
	defer set.catchPanic(&err)
	if err := set.evaluating.enter(ctx); err != nil {
		return nil, err
	}
	defer set.evaluating.leave()
	j, err := set.jobs.get(job)
	if err != nil {
		return nil, err
	}
	if err := (&input.Options{Records: records, Spelling: spec.Spelling}).Check(); err != nil {
		return nil, refusal("", err)
	}
	format := json.Format{Records: records, Bare: true, Spelling: spec.Spelling}
	events := max(countEvents(format, splitJSON(body)), 1)
	if err := set.admit(events); err != nil {
		return nil, err
	}
	evaluation, err := j.flow.Evaluate(ctx, format, body, dryRun)
	if err == nil && len(evaluation.Decisions) > events {
		set.ingest.charge(len(evaluation.Decisions) - events)
	}
	return evaluation, err
}

// Explain says why a job's rules decide a JSON event as they do, with the windows as they are now.
func (set *jobSet) Explain(ctx context.Context, job string, event []byte) (_ any, err error) {
	defer set.catchPanic(&err)
	if err := set.explaining.enter(ctx); err != nil {
		return nil, err
	}
	defer set.explaining.leave()
	j, err := set.jobs.get(job)
	if err != nil {
		return nil, err
	}
	var explanation any
	err = j.flow.Inspect(func(rules *host.Ruleset, state *host.State) (err error) {
		if len(rules.Plugins()) > 0 {
			// Plugins take their memory and their log from their rule set, so a reader gets a copy of it.
			j.mu.Lock()
			from := source{job: j.active.Job, files: set.fileSet.pinnedUploads(j.active.Files), memory: set.trialMemory}
			j.mu.Unlock()
			defer from.files.release()
			copied, err := set.compile(ctx, from)
			if err != nil {
				return err
			}
			defer copied.release()
			rules = copied.Ruleset
		}
		explanation, err = explainEvent(ctx, rules, event, state)
		return err
	})
	return explanation, err
}

// Try explains an event under rules that are in no job.
func (set *jobSet) Try(ctx context.Context, trial spec.Trial) (_ any, err error) {
	defer set.catchPanic(&err)
	name := cmp.Or(trial.Path, "rules.yaml")
	if err := checkFileName(name); err != nil {
		return nil, err
	}
	if limit := set.terms.Load().quotas.UploadBytes; int64(len(trial.Rules)) > limit {
		return nil, apierror.Errorf(apierror.TooLarge, "the rules are larger than the tenant's quota upload_bytes, which is %d", limit)
	}
	if err := set.explaining.enter(ctx); err != nil {
		return nil, err
	}
	defer set.explaining.leave()
	files := set.fileSet.latestUploads()
	defer files.release()
	files.trial = append([]byte{}, trial.Rules...)
	rules, err := set.compile(ctx, source{job: spec.Job{Settings: engine.Settings{Rules: name, Models: set.modelsOf(name)}}, files: files, memory: set.trialMemory})
	if err != nil {
		return nil, err
	}
	defer rules.release()
	return explainEvent(ctx, rules.Ruleset, trial.Event, nil)
}

// modelsOf returns the models of the first job that has some and loads a rule file.
func (set *jobSet) modelsOf(rules string) map[string]string {
	for _, j := range set.jobs.all() {
		j.mu.Lock()
		definition := j.active.Job
		j.mu.Unlock()
		if definition.Rules == rules && len(definition.Models) > 0 {
			return definition.Models
		}
	}
	return nil
}

func explainEvent(ctx context.Context, rules *host.Ruleset, event []byte, state *host.State) (any, error) {
	explanation, err := explain.Event(ctx, rules, event, state)
	switch {
	case err == nil:
		return explanation, nil
	case ctx.Err() != nil:
		return nil, interrupted()
	}
	return nil, refusal("", err)
}
