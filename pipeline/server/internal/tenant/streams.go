package tenant

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/mqtt"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

type streamRecord struct {
	spec.Stream
	// ID names the stream's folder, and changes when positions lose their meaning.
	ID string `json:"id"`
	// Files pins those that the format was built from.
	Files map[string]string `json:"files,omitempty"`
}

// stream is a definition with what was built from it. It is replaced, never changed.
type stream struct {
	streamRecord
	input  *feed
	format codecs.Format
	// subscription is what an MQTT input receives. It is nil while the stream is broken.
	subscription *mqtt.Source
	// recipe is all that the input and the subscription were built from.
	recipe string
	// registry is what the format was built with.
	registry grant
	// broken says why the stream cannot be read.
	broken error
}

// Streams lists the streams.
func (t *Tenant) Streams() []spec.StreamInfo {
	t.mu.RLock()
	streams := byName(t.streams)
	t.mu.RUnlock()
	infos := make([]spec.StreamInfo, len(streams))
	for i, s := range streams {
		infos[i] = t.describe(s)
	}
	return infos
}

// Stream finds a stream.
func (t *Tenant) Stream(name string) (spec.StreamInfo, error) {
	s, err := t.stream(name)
	if err != nil {
		return spec.StreamInfo{}, err
	}
	return t.describe(s), nil
}

func (t *Tenant) stream(name string) (*stream, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.streams[name]; s != nil {
		return s, nil
	}
	return nil, notFound("stream", name)
}

func (t *Tenant) describe(s *stream) spec.StreamInfo {
	info := spec.StreamInfo{Stream: s.Stream, Status: t.flow.StreamStatus(s.Name)}
	info.Status.LastError = t.terms.Load().hidden.Text(info.Status.LastError)
	if s.broken != nil {
		info.Status.LastError = s.broken.Error()
	}
	if s.input.mqtt != nil && info.Status.LastError == "" {
		if err := s.input.mqtt.Fault(); err != nil {
			info.Status.LastError = t.terms.Load().hidden.Text(err.Error())
		}
	}
	for _, log := range s.input.logs() {
		if err := log.Damage(); err != nil {
			info.Status.LastError = err.Error()
		}
	}
	if info.Status.Jobs == nil {
		info.Status.Jobs = []string{}
	}
	return info
}

// intakeWarnings says why a job's MQTT streams take in nothing. The job reads their logs, so it does not fail.
func (t *Tenant) intakeWarnings(job spec.Job) (warnings []string) {
	for _, name := range job.Streams {
		s, err := t.stream(name)
		if err != nil || s.input.mqtt == nil {
			continue
		}
		if err := s.input.mqtt.FaultOf(job.Name); err != nil {
			warnings = append(warnings, "stream "+name+" takes in no messages: "+t.terms.Load().hidden.Text(err.Error()))
		}
	}
	return warnings
}

// PutStream adds or replaces a stream.
func (t *Tenant) PutStream(ctx context.Context, definition spec.Stream) (spec.StreamInfo, error) {
	files := t.latestUploads()
	defer files.release()
	next, err := t.draftStream(ctx, definition, files)
	if err != nil {
		return spec.StreamInfo{}, err
	}
	if err := t.tryReplacement(ctx, next.Stream); err != nil {
		return spec.StreamInfo{}, err
	}
	err = t.change(func() error {
		old := t.streams[next.Name]
		if old != nil && old.broken == nil && same(old.Stream, next.Stream) && maps.Equal(old.Files, next.Files) {
			return nil
		}
		if limit := t.terms.Load().quotas.Jobs; old == nil && int64(len(t.streams)) >= limit {
			return apierror.Errorf(apierror.OverQuota, "the tenant has %d streams, which is all that its quota jobs allows", limit)
		}
		if err := t.checkStreamDescriptors(next.Stream); err != nil {
			return err
		}
		if next.Source.Type != connect.HTTP && old != nil {
			layout := t.layout()
			layout.streams[next.Name] = next.Stream
			if err := layout.check(func(n node) bool { return slices.Contains(n.Streams, next.Name) }); err != nil {
				return err
			}
		}
		if err := t.checkSharing(old, next.Stream); err != nil {
			return err
		}
		if old != nil && samePositions(old.Stream, next.Stream) {
			next.ID = old.ID
		}
		if err := t.connectStream(next, old); err != nil {
			return err
		}
		if err := t.write(t.streamTable.Put(next.Name, next.streamRecord)); err != nil {
			next.abandon(old)
			return err
		}
		t.hold(next.Files)
		t.installStream(next)
		if old != nil {
			t.release(old.Files)
			for _, j := range t.jobs {
				j.review()
			}
		}
		return nil
	})
	if err != nil {
		return spec.StreamInfo{}, err
	}
	return t.Stream(next.Name)
}

// samePositions reports whether a job's position means the same under both definitions.
// An MQTT stream has one log if it is shared, and else one for each job.
func samePositions(old, next spec.Stream) bool {
	return sameOrigin(old.Source, next.Source) && (old.Source.Type != connect.MQTT || old.Shared == next.Shared)
}

func sameOrigin(a, b connect.SourceDefinition) bool {
	return a.Type == b.Type && a.Connection == b.Connection && a.Topic == b.Topic && a.Path == b.Path
}

// checkSharing refuses a change of shared that would discard MQTT messages which the broker has given up. old may be nil.
func (t *Tenant) checkSharing(old *stream, next spec.Stream) error {
	if old == nil || old.input.mqtt == nil || old.Shared == next.Shared || !sameOrigin(old.Source, next.Source) {
		return nil
	}
	saved := t.flow.Saved(old.Name)
	for _, job := range slices.Sorted(maps.Keys(saved)) {
		if waiting := old.input.mqtt.Waiting(job, saved[job].Position); waiting > 0 {
			return apierror.Errorf(apierror.Conflict, "changing shared would discard the messages that wait for job %q (%d); "+
				"pause the publishers and let the job finish them, or move the jobs to a second stream", job, waiting)
		}
	}
	return nil
}

// draftStream checks a definition and builds its format. A schema counts as a compile.
func (t *Tenant) draftStream(ctx context.Context, definition spec.Stream, files *uploads) (*stream, error) {
	if err := cmp.Or(checkDefinition("stream", definition.Name, definition), checkSource(definition)); err != nil {
		return nil, err
	}
	if definition.Format.Schema != "" || definition.Format.Descriptor != "" {
		if err := t.compiling.enter(ctx); err != nil {
			return nil, err
		}
		defer t.compiling.leave()
	}
	s := &stream{streamRecord: streamRecord{Stream: definition, ID: newID(definition.Name)}}
	err := t.buildFormat(s, files)
	s.Files = files.files()
	return s, err
}

// refreshStream builds again whatever the terms have changed. A stream that they
// forbid keeps its place and its positions.
func (t *Tenant) refreshStream(old *stream) {
	next := &stream{streamRecord: old.streamRecord, format: old.format, registry: old.registry}
	next.broken = t.connectStream(next, old)
	if next.broken != nil {
		next.format = cmp.Or(next.format, standInFormat)
		next.input = t.brokenFeed(next, old)
	}
	if old.broken != nil || next.input != old.input || next.subscription != old.subscription || !same(next.registry, old.registry) {
		t.installStream(next)
	}
}

func (t *Tenant) installStream(s *stream) {
	kind := s.Source.Type
	if old := t.streams[s.Name]; old != nil && old.ID != s.ID {
		old.input.retired.Store(true)
	}
	if s.input.log != nil {
		s.input.log.SetMaxBytes(s.Source.MaxBytes)
	}
	if s.input.mqtt != nil {
		s.input.mqtt.SetSource(s.subscription, s.Source.MaxBytes)
	}
	// Messages are charged as they come in, and the rest of their events when a job decodes them.
	var surplus func(int)
	if kind != connect.HTTP || !s.countsPushes() {
		surplus = t.ingest.charge
	}
	t.flow.PutStream(s.Name, job.Stream{
		Input: s.input, Format: s.format, Identity: s.ID, Surplus: surplus, StartsAtSource: s.Source.From != "",
		Shared: s.Shared || kind == connect.HTTP || kind == connect.Memory, Paced: kind != connect.HTTP && kind != connect.Memory, Borrowed: kind == connect.Memory,
		Subscribes: kind == connect.MQTT,
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams[s.Name] = s
}

// DeleteStream removes a stream that no job names.
func (t *Tenant) DeleteStream(name string) error {
	return t.change(func() error {
		s, err := t.stream(name)
		if err != nil {
			return err
		}
		for _, n := range t.layout().nodes {
			if slices.Contains(n.Streams, name) {
				return apierror.Errorf(apierror.Conflict, "job %q reads stream %q; change or delete the job first", n.Name, name)
			}
		}
		s.input.retired.Store(true)
		if err := t.flow.DeleteStream(name); err != nil {
			if refused, ok := errors.AsType[*apierror.Error](err); ok && refused.Code == apierror.Conflict {
				s.input.retired.Store(false)
				return err
			}
			t.logger.Warn("the deleted stream did not close cleanly", "stream", name, "error", err)
		}
		t.mu.Lock()
		delete(t.streams, name)
		t.mu.Unlock()
		if err := t.write(t.streamTable.Delete(name)); err != nil {
			return err
		}
		t.release(s.Files)
		return nil
	})
}
