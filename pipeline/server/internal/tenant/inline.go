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
func (t *Tenant) Evaluate(ctx context.Context, job, records string, body []byte, dryRun bool) (_ *spec.Evaluation, err error) {
	defer t.contain(&err)
	if err := t.evaluating.enter(ctx); err != nil {
		return nil, err
	}
	defer t.evaluating.leave()
	j, err := t.job(job)
	if err != nil {
		return nil, err
	}
	if err := (&input.Options{Records: records, Spelling: spec.Spelling}).Check(); err != nil {
		return nil, refusal("", err)
	}
	format := json.Format{Records: records, Spelling: spec.Spelling}
	events := max(countEvents(format, splitJSON(body)), 1)
	if err := t.admit(events); err != nil {
		return nil, err
	}
	evaluation, err := j.flow.Evaluate(ctx, format, body, dryRun)
	if err == nil && len(evaluation.Decisions) > events {
		t.ingest.charge(len(evaluation.Decisions) - events)
	}
	return evaluation, err
}

// Explain says why a job's rules decide a JSON event as they do, with the windows as they are now.
func (t *Tenant) Explain(ctx context.Context, job string, event []byte) (_ any, err error) {
	defer t.contain(&err)
	if err := t.explaining.enter(ctx); err != nil {
		return nil, err
	}
	defer t.explaining.leave()
	j, err := t.job(job)
	if err != nil {
		return nil, err
	}
	var explanation any
	err = j.flow.Inspect(func(rules *host.Ruleset, state *host.State) (err error) {
		if len(rules.Plugins()) > 0 {
			// Plugins take their memory and their log from their rule set, so a reader gets a copy of it.
			j.mu.Lock()
			from := source{job: j.active.Job, files: t.pinnedUploads(j.active.Files), memory: t.trialMemory}
			j.mu.Unlock()
			defer from.files.release()
			copied, err := t.compile(ctx, from)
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
func (t *Tenant) Try(ctx context.Context, trial spec.Trial) (_ any, err error) {
	defer t.contain(&err)
	name := cmp.Or(trial.Path, "rules.yaml")
	if err := checkFileName(name); err != nil {
		return nil, err
	}
	if limit := t.terms.Load().quotas.UploadBytes; int64(len(trial.Rules)) > limit {
		return nil, apierror.Errorf(apierror.TooLarge, "the rules are larger than the tenant's quota upload_bytes, which is %d", limit)
	}
	if err := t.explaining.enter(ctx); err != nil {
		return nil, err
	}
	defer t.explaining.leave()
	files := t.latestUploads()
	defer files.release()
	files.trial = append([]byte{}, trial.Rules...)
	rules, err := t.compile(ctx, source{job: spec.Job{Settings: engine.Settings{Rules: name, Models: t.modelsOf(name)}}, files: files, memory: t.trialMemory})
	if err != nil {
		return nil, err
	}
	defer rules.release()
	return explainEvent(ctx, rules.Ruleset, trial.Event, nil)
}

// modelsOf returns the models of the first job that has some and loads a rule file.
func (t *Tenant) modelsOf(rules string) map[string]string {
	for _, j := range t.allJobs() {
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
