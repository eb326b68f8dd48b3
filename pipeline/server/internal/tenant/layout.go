package tenant

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// layout is a tenant's streams and jobs, as they are or as a change would leave them.
type layout struct {
	streams map[string]spec.Stream
	nodes   []node
}

// node is a revision that runs, or that may come to run without another check.
type node struct {
	spec.Job
	// reads lists the fields that the rules read, de-duplication keys included, and outputs the values that they give.
	reads, outputs []string
	// shadow says that it sends nothing.
	shadow bool
}

func nodeOf(r revisionRecord) node {
	return node{Job: r.Job, reads: r.Outline.Fields, outputs: r.Outline.Outputs, shadow: r.State == shadow}
}

// layout is called under changing.
func (set *jobSet) layout() layout {
	l := layout{streams: map[string]spec.Stream{}}
	for _, s := range set.streamSet.streams.all() {
		l.streams[s.Name] = s.Stream
	}
	for _, j := range set.jobs.all() {
		j.mu.Lock()
		for _, v := range j.versions() {
			l.nodes = append(l.nodes, nodeOf(v.revisionRecord))
		}
		j.mu.Unlock()
	}
	return l
}

// feedsStream reports whether what a sink sends comes back into the tenant. It is called under changing.
func (set *streamSet) feedsStream(sink connect.SinkDefinition) bool {
	return slices.ContainsFunc(set.streams.all(), func(s *stream) bool { return reaches(sink, s.Source) })
}

// reaches reports whether a source reads what a sink sends, as far as their definitions show.
func reaches(sink connect.SinkDefinition, source connect.SourceDefinition) bool {
	return sink.Type == source.Type && sink.Connection == source.Connection && connectors.Sinks.Of(sink.Type).Reaches(sink, source)
}

// link is a sink that reaches a subscriber.
type link struct {
	sink   connect.SinkDefinition
	stream string
	to     *node
}

// check refuses a cycle, or a field that is read and not carried, on the links from and to the changed nodes.
func (l layout) check(changed func(node) bool) error {
	subscribers := map[string][]*node{}
	for i, n := range l.nodes {
		for _, name := range n.Streams {
			if connectors.Sinks.Of(l.streams[name].Source.Type).NewOutput != nil {
				subscribers[name] = append(subscribers[name], &l.nodes[i])
			}
		}
	}
	streams := byName(l.streams)
	streams = slices.DeleteFunc(streams, func(s spec.Stream) bool { return subscribers[s.Name] == nil })
	next := map[string][]string{}
	for _, from := range l.nodes {
		for _, link := range from.links(streams, subscribers) {
			if !link.to.shadow {
				next[from.Name] = append(next[from.Name], link.to.Name)
			}
			if link.sink.Type == connect.Memory && from.Name != link.to.Name && (changed(from) || changed(*link.to)) {
				if err := link.check(from); err != nil {
					return err
				}
			}
		}
	}
	cleared := map[string]bool{}
	for _, n := range l.nodes {
		if !changed(n) {
			continue
		}
		if cycle := findCycle(next, []string{n.Name}, cleared); cycle != nil {
			return apierror.Errorf(apierror.Invalid, "a job would read its own output, through a topic or a file, in a cycle of jobs: %s", strings.Join(cycle, " -> "))
		}
	}
	return nil
}

func (n node) links(streams []spec.Stream, subscribers map[string][]*node) (links []link) {
	if n.shadow {
		return nil
	}
	for _, sink := range n.AllSinks() {
		for _, s := range streams {
			if reaches(sink, s.Source) {
				for _, to := range subscribers[s.Name] {
					links = append(links, link{sink, s.Name, to})
				}
			}
		}
	}
	return links
}

func (l link) check(sender node) error {
	fields := slices.Clone(l.to.reads)
	for _, sink := range l.to.AllSinks() {
		for _, paths := range sink.Reads(l.to.outputs) {
			carried := slices.IndexFunc(paths, func(path string) bool { return fanout.Carries(l.sink, path) })
			fields = append(fields, paths[max(carried, 0)])
		}
	}
	for _, field := range fields {
		name, isOutput := strings.CutPrefix(field, output.ValuesKey+".")
		if end := strings.IndexAny(name, ".["); end >= 0 {
			name = name[:end]
		}
		if fanout.Carries(l.sink, field) && (!isOutput || slices.Contains(sender.outputs, name)) {
			continue
		}
		advice := "a memory topic has the decision's keys, and the kept fields under event."
		if path, ok := strings.CutPrefix(field, "event."); ok {
			path, _, _ = strings.Cut(path, "[]")
			advice = "add " + path + " to that sink's keep"
		} else if isOutput {
			advice = "add " + name + " to the outputs of that job's rules"
		} else if field == "matched_rules" {
			advice = "set that sink's matched_rules"
		}
		return apierror.Errorf(apierror.Invalid, "job %q needs the field %s from stream %q, but the memory sink of job %q on topic %q does not carry it; %s",
			l.to.Name, field, l.stream, sender.Name, l.sink.Topic, advice)
	}
	return nil
}

// findCycle follows the links from the end of a path. cleared has the jobs that lead to no cycle.
func findCycle(next map[string][]string, path []string, cleared map[string]bool) []string {
	last := path[len(path)-1]
	if cleared[last] {
		return nil
	}
	if first := slices.Index(path, last); first < len(path)-1 {
		return path[first:]
	}
	for _, job := range next[last] {
		if cycle := findCycle(next, append(path, job), cleared); cycle != nil {
			return cycle
		}
	}
	cleared[last] = true
	return nil
}
