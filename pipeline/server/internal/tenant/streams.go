package tenant

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

type streamRecord struct {
	spec.Stream
	// ID names the stream's folder, and changes when positions lose their meaning.
	ID string `json:"id"`
	// Files pins those that the format was built from.
	Files map[string]string `json:"files,omitempty"`
}

// streamSet is a tenant's streams, and all else that reaches its connectors.
type streamSet struct {
	*scope
	fileSet     *fileSet
	streams     *catalog[*stream]
	streamTable store.Table[streamRecord]
	flow        *job.Flow
	// connectorStates has what each connector keeps for the tenant.
	connectorStates map[*connect.Connector]any
}

// stream is a definition with what was built from it. It is replaced, never changed.
type stream struct {
	streamRecord
	input  *streamInput
	format codecs.Format
	// takeIn, if set, has an input that keeps logs follow this definition.
	takeIn func()
	// madeFrom is all that the input was made from.
	madeFrom string
	// registry is what the format was built with.
	registry grant
	// broken says why the stream cannot be read.
	broken error
}

func (s *stream) connector() *connect.Connector { return connectors.Sources.Of(s.Source.Type) }

// Streams lists the streams.
func (set *streamSet) Streams() []spec.StreamInfo {
	streams := set.streams.all()
	infos := make([]spec.StreamInfo, len(streams))
	for i, s := range streams {
		infos[i] = set.describe(s)
	}
	return infos
}

// Stream finds a stream.
func (set *streamSet) Stream(name string) (spec.StreamInfo, error) {
	s, err := set.streams.get(name)
	if err != nil {
		return spec.StreamInfo{}, err
	}
	return set.describe(s), nil
}

func (set *streamSet) describe(s *stream) spec.StreamInfo {
	info := spec.StreamInfo{Stream: s.Stream, Status: set.flow.StreamStatus(s.Name)}
	info.Status.LastError = set.terms.Load().hidden.Text(info.Status.LastError)
	if s.broken != nil {
		info.Status.LastError = s.broken.Error()
	}
	if err := s.input.fault(""); err != nil && info.Status.LastError == "" {
		info.Status.LastError = set.terms.Load().hidden.Text(err.Error())
	}
	if err := s.input.damage(); err != nil {
		info.Status.LastError = err.Error()
	}
	return info
}

// describeInputs adds what the sources know to a job's status. A stream that takes in
// nothing is only a warning, since the job reads its log.
func (set *streamSet) describeInputs(job string, status *spec.JobStatus) {
	for i, in := range status.Inputs {
		s, err := set.streams.get(in.Stream)
		if err != nil {
			continue
		}
		status.Inputs[i].Lag = s.input.lag(job, in.Position)
		if err := s.input.fault(job); err != nil {
			status.Warnings = append(slices.Clip(status.Warnings), "stream "+s.Name+" takes in no messages: "+set.terms.Load().hidden.Text(err.Error()))
		}
	}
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
		old := t.streams.entries[next.Name]
		if old != nil && old.broken == nil && same(old.Stream, next.Stream) && maps.Equal(old.Files, next.Files) {
			return nil
		}
		if limit := t.terms.Load().quotas.Jobs; old == nil && int64(len(t.streams.entries)) >= limit {
			return apierror.Errorf(apierror.OverQuota, "the tenant has %d streams, which is all that its quota jobs allows", limit)
		}
		layout := t.layout()
		before := layout.descriptors()
		layout.streams[next.Name] = next.Stream
		if err := t.checkDescriptors(before, layout); err != nil {
			return err
		}
		if old != nil {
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
		t.connectStream(next, old)
		err := next.broken
		if err == nil {
			err = t.write(t.streamTable.Put(next.Name, next.streamRecord))
		}
		if err != nil {
			next.abandon(old)
			return err
		}
		t.hold(next.Files)
		t.installStream(next)
		if old != nil {
			t.release(old.Files)
			t.reviewJobs()
		}
		return nil
	})
	if err != nil {
		return spec.StreamInfo{}, err
	}
	return t.Stream(next.Name)
}

// samePositions reports whether a job's position means the same under both definitions.
func samePositions(old, next spec.Stream) bool {
	return sameOrigin(old.Source, next.Source) && (!connectors.Sources.Of(old.Source.Type).Subscribes || old.Shared == next.Shared)
}

func sameOrigin(a, b connect.SourceDefinition) bool {
	return a.Type == b.Type && a.Connection == b.Connection && a.Topic == b.Topic && a.Path == b.Path
}

// checkSharing refuses a change of shared that would discard messages which the broker has given up. old may be nil.
func (set *streamSet) checkSharing(old *stream, next spec.Stream) error {
	if old == nil || !old.connector().Subscribes || old.Shared == next.Shared || !sameOrigin(old.Source, next.Source) {
		return nil
	}
	saved := set.flow.Saved(old.Name)
	for _, job := range slices.Sorted(maps.Keys(saved)) {
		if waiting := old.input.lag(job, saved[job].Position)[0]; waiting > 0 {
			return apierror.Errorf(apierror.Conflict, "changing shared would discard the messages that wait for job %q (%d); "+
				"pause the publishers and let the job finish them, or move the jobs to a second stream", job, waiting)
		}
	}
	return nil
}

// draftStream checks a definition and builds its format. A schema counts as a compile.
func (set *streamSet) draftStream(ctx context.Context, definition spec.Stream, files *uploads) (*stream, error) {
	if err := cmp.Or(checkDefinition("stream", definition.Name, definition), checkSource(definition)); err != nil {
		return nil, err
	}
	if definition.Format.Schema != "" || definition.Format.Descriptor != "" {
		if err := set.compiling.enter(ctx); err != nil {
			return nil, err
		}
		defer set.compiling.leave()
	}
	s := &stream{streamRecord: streamRecord{Stream: definition, ID: newID(definition.Name)}}
	err := set.buildFormat(s, files)
	s.Files = files.files()
	return s, err
}

// refreshStream builds again whatever the terms have changed. A stream that they
// forbid keeps its place and its positions.
func (set *streamSet) refreshStream(old *stream) {
	next := &stream{streamRecord: old.streamRecord, format: old.format, registry: old.registry}
	set.connectStream(next, old)
	if old.broken != nil || next.broken != nil || next.madeFrom != old.madeFrom || !same(next.registry, old.registry) {
		set.installStream(next)
	}
}

func (set *streamSet) installStream(s *stream) {
	c := s.connector()
	if old := set.streams.entries[s.Name]; old != nil && old.ID != s.ID {
		old.input.retired.Store(true)
	}
	if s.takeIn != nil {
		s.takeIn()
	}
	// Messages are charged as they come in, and the rest of their events when a job decodes them.
	var surplus func(int)
	if _, pushed := s.input.Input.(connect.Appender); !pushed || !s.countsPushes() {
		surplus = set.ingest.charge
	}
	set.flow.PutStream(s.Name, job.Stream{
		Input: s.input, Format: s.format, Identity: s.ID, Surplus: surplus, StartsAtSource: s.Source.From != "",
		Shared: s.Shared || c.Local(), Paced: !c.Local(), InMemory: c.Decoded != nil, Subscribes: c.Subscribes,
	})
	set.streams.put(s.Name, s)
}

// DeleteStream removes a stream that no job names.
func (t *Tenant) DeleteStream(name string) error {
	return t.change(func() error {
		s, err := t.streams.get(name)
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
			t.logger.Warn("the deleted stream did not close cleanly", "stream", name, "error", err)
		}
		t.streams.remove(name)
		if err := t.write(t.streamTable.Delete(name)); err != nil {
			return err
		}
		t.release(s.Files)
		return nil
	})
}
