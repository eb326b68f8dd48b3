package tenant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const (
	maxSinks, maxStreams, maxKept = 64, 256, 1024
	defaultBufferBytes            = 16 << 20
)

// checkJob makes the checks that need nothing but the terms, the streams and the rules.
func (set *streamSet) checkJob(d spec.Job, rules *compiled, streams func(name string) (*stream, error)) error {
	terms := set.terms.Load()
	switch b := d.Buffer; {
	case len(d.Streams) > maxStreams || len(d.Sinks) > maxSinks || len(d.AllSinks()) > maxSinks:
		return apierror.Errorf(apierror.Invalid, "a job can have %d streams and %d sinks, counting each topic of a route", maxStreams, maxSinks)
	case b.Bytes > terms.quotas.BufferedBytes:
		return refusal("buffer", overQuota("buffered_bytes", b.Bytes, terms.quotas.BufferedBytes))
	}
	for i, name := range d.Streams {
		if slices.Contains(d.Streams[:i], name) {
			return apierror.Errorf(apierror.Invalid, "stream %q is named twice", name)
		}
	}
	for i, sink := range d.Sinks {
		if err := checkSink(sink, rules); err != nil {
			return refusal("sink "+sinkName(i, sink), err)
		}
	}
	if err := settings.CheckAPI(d); err != nil {
		return refusal("", err)
	}
	_, _, err := set.revisionOf(d, len(rules.Models()) > 0, terms, streams, nil)
	return err
}

func checkSink(s connect.SinkDefinition, rules *compiled) error {
	if err := connectors.Check(s); err != nil {
		return err
	}
	switch {
	case s.DeadLetters && !same(s.Options, output.Options{}):
		return apierror.Errorf(apierror.Invalid, "a sink of dead letters takes no only, keep, matched_rules, key or route")
	case len(s.Keep) > maxKept || slices.Contains(s.Keep, ""):
		return apierror.Errorf(apierror.Invalid, "keep takes up to %d names of fields, none of them empty", maxKept)
	}
	_, err := s.Resolve(rules.Labels(), spec.Spelling)
	for _, route := range s.Split() {
		err = cmp.Or(err, route.CheckOutputs(rules.Outputs()))
	}
	return err
}

func sinkName(i int, s connect.SinkDefinition) string { return fmt.Sprintf("%d (%.16s)", i+1, s.Type) }

// revisionOf builds all of a revision but its number and rules, or says why it may not run.
// madeFrom is what the terms put into it. j is nil for a mere check.
func (set *streamSet) revisionOf(d spec.Job, models bool, terms *terms, streams func(string) (*stream, error), j *jobEntry) (_ *job.Revision, madeFrom string, err error) {
	defer set.catchPanic(&err)
	if models && !terms.AllowModels {
		return nil, "", errNoModels
	}
	for _, name := range d.Streams {
		if s, err := streams(name); err != nil {
			return nil, "", apierror.Errorf(apierror.Invalid, "%v", err)
		} else if s.broken != nil {
			return nil, "", refusal(fmt.Sprintf("stream %q", name), s.broken)
		}
	}
	r := &job.Revision{Streams: d.Streams, Drop: d.Buffer.WhenFull == "drop", BufferBytes: min(cmp.Or(d.Buffer.Bytes, defaultBufferBytes), terms.quotas.BufferedBytes)}
	var grants []grant
	for i, declared := range d.Sinks {
		for route, s := range declared.Split() {
			sink := job.Sink{Name: sinkName(i, s), Options: s.Options, DeadLetters: s.DeadLetters}
			// The owner has two dots or more, so it is neither a stream nor a stream's reader.
			owner := fmt.Sprintf("%s.sink.%d", d.Name, i+1)
			if route > 0 {
				sink.Name, owner = sink.Name+", route to "+human.Quote(s.Topic), fmt.Sprintf("%s.%d", owner, route)
			}
			c := connectors.Sinks.Of(s.Type)
			env := set.env(c, owner)
			env.Sink = sink.Name
			if j != nil {
				env.Logger = j.watch.Logger()
			}
			err := terms.admit(&env, c, s.Connection)
			if err == nil {
				sink.Output, err = c.Output(env, s)
			}
			if err != nil {
				return nil, "", terms.refuse("sink "+sink.Name, err)
			}
			r.Sinks, grants = append(r.Sinks, sink), append(grants, grant{env.Connection, env.Prefix})
		}
	}
	if j != nil && !slices.ContainsFunc(d.Sinks, func(s connect.SinkDefinition) bool { return s.DeadLetters }) {
		r.Sinks = append(r.Sinks, job.Sink{Name: "of kept dead letters", Output: j.kept, DeadLetters: true})
	}
	return r, encode([]any{grants, r.BufferBytes}), nil
}
