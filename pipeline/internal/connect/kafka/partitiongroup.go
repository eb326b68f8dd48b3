//go:build cgo && !nokafka

package kafka

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// partitionGroup is one epoch of the partitions that share a domain, and so an order and a
// window state: one partition, or all of them under [ProcessScope]. They begin and
// end together. Client.mu guards the counts.
type partitionGroup struct {
	domain  *pipeline.Domain
	members []*partition
	// byLog finds the partition of a message. It is nil when there is only one.
	byLog  map[*codecs.Log]*partition
	memory *memory

	open    int // works that are made and not acknowledged
	running int // those of them that the runner has
	replays int // those of them that only rebuild the state
	// unsettled counts the messages that would be read again if the epoch ended.
	unsettled int64
	// restoring says that the state does not yet stand for all that is committed.
	restoring bool
	// undated says that the trails have no time yet for records that the restore left out.
	undated bool
	// divided is the work whose piece the sink wrote last, or nil if that was no piece.
	divided *pipeline.Work

	filling *batch // the poller's
}

// memory is a window state that gives its bytes back when its last holder lets go.
// Each batch is a holder, since a worker may still count it after its epoch.
type memory struct {
	state   *host.State
	holders atomic.Int64
}

func (m *memory) hold() *memory {
	m.holders.Add(1)
	return m
}

func (m *memory) release() {
	if m.holders.Add(-1) == 0 {
		m.state.Clear()
	}
}

// reach tells how far the first messages of a work go in each of their partitions.
// A later call for a partition stands in place of an earlier one.
func (l *partitionGroup) reach(work *pipeline.Work, messages int, to func(part *partition, offset int64)) {
	switch metadata := work.Chunk.Metadata; {
	case l.byLog != nil:
		for i := range metadata[:messages] {
			to(l.byLog[metadata[i].Log], metadata[i].Offset+1)
		}
	case messages < len(metadata):
		to(l.members[0], metadata[messages].Offset)
	default:
		to(l.members[0], work.Position)
	}
}

// settle follows any change of the counts, and reports whether it ended the restore.
func (l *partitionGroup) settle() (restored bool) {
	if l.open == 0 {
		for _, part := range l.members {
			part.confirmed = part.next
		}
	}
	restored = l.restoring && l.replays == 0 && !slices.ContainsFunc(l.members, func(part *partition) bool { return part.replaying })
	l.restoring = l.restoring && !restored
	return restored
}

// begin starts an epoch of some partitions at the group's offsets.
func (p *poller) begin(ids []Partition, stored map[Partition]checkpoint) {
	size := 1
	if p.config.Scope == ProcessScope {
		size = max(len(ids), 1)
	}
	for ids := range slices.Chunk(slices.SortedFunc(slices.Values(ids), Partition.compare), size) {
		p.epoch++
		l := &partitionGroup{domain: &pipeline.Domain{Name: ids[0].String(), Epoch: p.epoch}}
		if len(ids) > 1 {
			l.domain.Name, l.byLog = "all partitions", map[*codecs.Log]*partition{}
		}
		for _, id := range ids {
			part := p.place(id, stored[id])
			part.group, l.members = l, append(l.members, part)
			if l.byLog != nil {
				part.log = &codecs.Log{Topic: id.Topic, Partition: id.Number}
				l.byLog[part.log] = part
			}
		}
		if !p.inherit(l, stored) {
			l.memory = (&memory{state: host.NewState(p.config.Budget)}).hold()
			p.planRestore(l, stored)
		}
		l.domain.State = l.memory.state
		p.locked(func() {
			p.groups[l.domain] = l
			for _, part := range l.members {
				p.partitions[part.id] = part
			}
		})
	}
}

func (p *poller) place(id Partition, stored checkpoint) *partition {
	known, surveyed := p.spans[id]
	start, committed, fromBeginning := stored.offset, stored.offset, false
	switch {
	case committed >= 0:
	case stored.recreated || known.recreated:
		if !known.recreated {
			p.config.Logger.Warn("the group's offset is one of a deleted topic; the new one is read from its start", "partition", id.String())
		}
		start, fromBeginning = 0, true
	case !surveyed || p.config.From == earliest && p.config.FromTime.IsZero():
		// The log's start may have moved, and anyone would find it again.
		start, committed, fromBeginning = known.start, known.start, true
	default:
		// This place must be committed, or a successor would choose a later one.
		start, committed = known.start, -1
	}
	return &partition{
		id: id, topicID: p.topics.ids[id.Topic], next: start, confirmed: start, committed: committed, high: known.end, end: known.end,
		cursor: start, fromBeginning: fromBeginning, trail: trail{from: start, end: start}, committedFrom: start,
	}
}

// forget ends the epochs of the partitions' partition groups and drops their work.
func (p *poller) forget(ids []Partition) {
	var ended []*partitionGroup
	p.locked(func() {
		for _, id := range ids {
			if part := p.partitions[id]; part != nil {
				l := part.group
				l.domain.Revoke()
				p.taken -= l.unsettled
				maps.DeleteFunc(p.partitions, func(_ Partition, other *partition) bool { return other.group == l })
				delete(p.groups, l.domain)
				ended = append(ended, l)
			}
		}
	})
	p.ready = slices.DeleteFunc(p.ready, func(b *batch) bool {
		stale := p.groups[b.owner.domain] == nil
		if stale {
			b.release()
		}
		return stale
	})
	for _, l := range ended {
		l.memory.release()
	}
}

// park keeps the states that stand for just what is confirmed, since an eager
// rebalance takes every partition away and hands most of them back.
func (p *poller) park() {
	p.locked(func() {
		for _, l := range p.groups {
			if l.running == 0 && !l.restoring && !l.domain.Revoked() {
				l.memory.hold()
				p.parked = append(p.parked, l)
			}
		}
	})
}

// inherit gives l a parked state, if the group is where that left off. A state
// depends only on the log before that place, whoever has held the partitions since.
func (p *poller) inherit(l *partitionGroup, stored map[Partition]checkpoint) bool {
	for _, old := range p.parked {
		if slices.EqualFunc(old.members, l.members, func(was, is *partition) bool {
			return was.id == is.id && was.topicID == is.topicID && was.confirmed == stored[is.id].offset
		}) {
			l.memory = old.memory.hold()
			for i, part := range l.members {
				part.trail, part.committedFrom = old.members[i].trail, old.members[i].committedFrom
			}
			return true
		}
	}
	return false
}

func (p *poller) unpark() {
	for _, l := range p.parked {
		l.memory.release()
	}
	p.parked = nil
}
