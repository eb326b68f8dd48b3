//go:build cgo && !nokafka

package kafka

import (
	"fmt"
	"slices"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/replay"
)

// epochs begins and ends the epochs of partitions, each with its cursor, its domain and its
// windows. Those are restored by reading again: a checkpoint names the first offset that they
// need, and the messages from there are replayed first. It belongs to the dispatcher's goroutine.
type epochs struct {
	*Client
	epoch int64
	// ready are the batches that are made and not yet handed over.
	ready []*batch
	// taken counts the messages towards MaxMessages. Those that will be read again do not count.
	taken int64
	// kept are the ended groups whose states the next assignment may take over.
	kept []*partitionGroup
}

// begin starts an epoch of some partitions at their checkpoints, and returns their cursors.
func (e *epochs) begin(ids []Partition, stored map[Partition]checkpoint) (cursors []*cursor) {
	size := 1
	if e.config.Scope == ProcessScope {
		size = max(len(ids), 1)
	}
	for ids := range slices.Chunk(slices.SortedFunc(slices.Values(ids), Partition.compare), size) {
		e.epoch++
		g := &partitionGroup{domain: &pipeline.Domain{Name: ids[0].String(), Epoch: e.epoch}, byLog: map[*codecs.Log]*partition{}}
		if len(ids) > 1 {
			g.domain.Name = "all partitions"
		}
		for _, id := range ids {
			part := e.place(id, stored[id])
			part.group, g.byLog[&part.cursor.log] = g, part
			g.members, cursors = append(g.members, part), append(cursors, part.cursor)
		}
		if !e.inherit(g, stored) {
			e.planRestore(g, stored)
		}
		g.domain.State, g.clock.Idle = g.state.Windows, g.state.Timers.Idle
		publish(g)
		e.locked(func() {
			e.groups[g.domain] = g
			for i, part := range g.members {
				part.trail, part.replayed = g.state.Trails[i], g.state.Trails[i].End
				part.committedTimers, e.partitions[part.cursor.id] = g.state.Timers, part
			}
		})
	}
	return cursors
}

func (e *epochs) place(id Partition, stored checkpoint) *partition {
	cur, committed := e.consumer.add(id, stored.offset), stored.offset
	switch {
	case stored.offset >= 0:
	case stored.topicID != "":
		if !e.consumer.deleted[stored.topicID] {
			e.config.Logger.Warn("the group's offset is one of a deleted topic; the new one is read from its start", "partition", id.String())
		}
		cur.offset, cur.fromBeginning, committed = 0, true, -1
	case e.config.startOffset() == rd.OffsetBeginning:
		// The log's start may move, and anyone would find it again.
		committed = cur.offset
	default:
		// This place must be committed, or a successor would choose a later one.
		committed = -1
	}
	return &partition{cursor: cur, confirmed: cur.offset, committed: committed, committedFrom: cur.offset, high: e.consumer.spans[id].end}
}

// planRestore gives a group a new state, and sets its cursors back to where the windows start.
func (e *epochs) planRestore(g *partitionGroup, stored map[Partition]checkpoint) {
	g.state = replay.NewState(e.config.Budget)
	var offsets int64
	windowed := e.config.Windowed()
	for _, part := range g.members {
		cur, at := part.cursor, stored[part.cursor.id]
		if !windowed || !at.windowed {
			g.state.Add(replay.Start{From: cur.offset}, false)
			if windowed && at.offset > 0 {
				e.config.Logger.Warn("the group's offset does not say where the windows start, so they start empty and warm up",
					"partition", cur.id.String(), "offset", at.offset)
			}
			continue
		}
		g.state.Add(at.windows, true)
		cur.offset, cur.replayTo, part.committedFrom = at.windows.From, at.offset, at.windows.From
		offsets += at.offset - at.windows.From
	}
	g.restoring = offsets > 0
	if g.restoring {
		e.restoreTimers(g, stored[g.members[0].cursor.id])
		e.config.Logger.Info("restoring windows", "partition", g.domain.Name, "offsets", offsets)
	}
}

// resume moves a restore past what the log no longer has. It never passes the
// group's offset, so a loss of undecided messages stops the run.
func (e *epochs) resume(cur *cursor, logStart int64) (int64, error) {
	if !cur.replaying() {
		return cur.offset, fmt.Errorf("%s: offset %d is out of range, so events were deleted before they were read or the log was replaced; "+
			"the log starts at %d; reset the offsets of group %q to go on", cur.id, cur.offset, logStart, e.config.GroupID)
	}
	to := cur.replayTo
	if logStart > cur.offset {
		to = min(to, logStart)
	}
	e.config.Logger.Warn("messages that the windows need were deleted, so they may count too little until they warm up; keep the topic's messages for longer",
		"partition", cur.id.String(), "first_missing", cur.offset, "resuming_at", to)
	e.locked(e.partitions[cur.id].group.state.Skip)
	return to, nil
}

// forget ends the epochs of the partitions' groups and drops their work.
func (e *epochs) forget(ids []Partition) {
	var ended []*partitionGroup
	e.locked(func() {
		for _, id := range ids {
			if part := e.partitions[id]; part != nil {
				ended = append(ended, part.group)
				part.group.domain.Revoke()
				e.taken -= part.group.repeatable
				delete(e.groups, part.group.domain)
				for _, other := range part.group.members {
					delete(e.partitions, other.cursor.id)
				}
			}
		}
	})
	e.consumer.cursors = slices.DeleteFunc(e.consumer.cursors, func(cur *cursor) bool { return e.partitions[cur.id] == nil })
	e.ready = slices.DeleteFunc(e.ready, func(b *batch) bool {
		stale := e.groups[b.work.Domain] == nil
		if stale {
			b.release()
		}
		return stale
	})
	for _, g := range ended {
		g.state.Release()
	}
}

// keepStates keeps the states that stand for just what is confirmed, since an eager
// rebalance takes every partition away and hands most of them back.
func (e *epochs) keepStates() {
	e.locked(func() {
		for _, g := range e.groups {
			if g.running == 0 && !g.restoring && !g.domain.Revoked() {
				g.state.Hold()
				e.kept = append(e.kept, g)
			}
		}
	})
}

// inherit gives g a kept state, if the checkpoints are where that left off. A state depends only on
// the log before that place and on the timers that have fired, whoever has held the partitions since.
func (e *epochs) inherit(g *partitionGroup, stored map[Partition]checkpoint) bool {
	for _, old := range e.kept {
		if slices.EqualFunc(old.members, g.members, func(was, is *partition) bool {
			return was.cursor.id == is.cursor.id && was.cursor.topicID == is.cursor.topicID && was.confirmed == stored[is.cursor.id].offset &&
				old.state.Timers.Fired == stored[is.cursor.id].timers.Fired
		}) {
			g.state = old.state.Hold()
			for i, part := range g.members {
				part.committedFrom = old.members[i].committedFrom
			}
			return true
		}
	}
	return false
}

func (e *epochs) dropKeptStates() {
	for _, g := range e.kept {
		g.state.Release()
	}
	e.kept = nil
}
