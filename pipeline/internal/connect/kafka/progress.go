//go:build cgo && !nokafka

package kafka

import (
	"slices"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/replay"
)

// partition is how far a [Client] has got in one epoch of an assigned partition. Client.mu
// guards it. Its offsets are each that of the next message, and its invariants are:
//
//   - Everything before confirmed is acknowledged, or needs no work. Nothing else
//     is ever committed.
//   - confirmed moves to next only while no work is open, so it passes transaction
//     markers and never a message.
//   - A revocation or an abort ends the epoch. Its work finds no partition any
//     more, and so changes nothing.
//   - A replay moves neither next nor confirmed, which start where it ends.
type partition struct {
	// cursor is the reading goroutine's, but for its names. next and replaying are its last published state.
	cursor    *cursor
	next      int64
	replaying bool

	group     *partitionGroup
	written   int64 // given to the sink
	confirmed int64
	committed int64 // -1 while a place that must be stored is not
	high      int64 // the end of the log, as last heard

	trail           *replay.Trail
	committedFrom   int64 // the trail's start, as it is stored
	committedTimers replay.Timers
	replayed        int64 // replays are acknowledged up to here
}

// checkpoint is what there is to commit.
func (p *partition) checkpoint(windowed bool) checkpoint {
	c := checkpoint{offset: p.confirmed, topicID: p.cursor.topicID, windows: p.trail.Start, windowed: windowed, timers: p.group.state.Timers}
	c.windows.From = min(c.windows.From, c.offset)
	return c
}

// idle says that the runner has none of the partition's work.
func (p *partition) idle() bool { return p.group.running == 0 }

// allConfirmed says that the sink has written nothing past what is confirmed.
func (p *partition) allConfirmed() bool { return p.written <= p.confirmed && p.group.passage == nil }

// allCommitted says that there is nothing to commit, now or when the runner is done.
func (p *partition) allCommitted() bool {
	return p.idle() && p.confirmed == p.committed && p.group.state.Timers == p.committedTimers
}

// partitionGroup is one epoch of the partitions that share a domain, and so an order and a
// window state: one partition, or all of them under [ProcessScope]. They begin and
// end together. Client.mu guards it.
type partitionGroup struct {
	domain *pipeline.Domain
	// members run parallel to the state's trails. byLog finds that of a message, when there are several.
	members []*partition
	byLog   map[*codecs.Log]*partition
	state   *replay.State

	open    int // works that are made and not acknowledged
	running int // those of them that the runner has
	replays int // those of them that only rebuild the state
	// repeatable counts the messages that would be read again if the epoch ended.
	repeatable int64
	// restoring says that the state does not yet stand for all that is committed.
	restoring bool
	// divided is the work whose piece the sink wrote last, or nil if that was no piece.
	divided *pipeline.Work
	// passage is the last one whose timers the sink has written, until it is acknowledged.
	passage *pipeline.Work

	// These belong to the dispatcher. passedAt is the last answer that it has made a passage for.
	clock    pipeline.IdleClock
	passedAt *logEnds
	ended    bool
}

// reach tells how far the first messages of a work go in each of their partitions.
// A later call for a partition stands in place of an earlier one.
func (g *partitionGroup) reach(work *pipeline.Work, messages int, to func(part *partition, offset int64)) {
	switch metadata := work.Chunk.Metadata; {
	case len(g.members) > 1:
		for i := range metadata[:messages] {
			to(g.byLog[metadata[i].Log], metadata[i].Offset+1)
		}
	case messages < len(metadata):
		to(g.members[0], metadata[messages].Offset)
	default:
		to(g.members[0], work.Position)
	}
}

// acknowledge takes a work that the runner has finished.
func (g *partitionGroup) acknowledge(work *pipeline.Work, windowed bool) {
	g.running, g.open = g.running-1, g.open-1
	if g.passage == work {
		g.passage = nil
	}
	if work.Replay {
		g.replays--
		g.reach(work, len(work.Chunk.Messages), func(p *partition, offset int64) { p.replayed = offset })
		g.state.Remember(work, windowed, func(i int) int64 { return g.members[i].replayed })
	} else {
		g.reach(work, len(work.Chunk.Messages), func(p *partition, offset int64) { p.confirmed = offset })
		g.state.Remember(work, windowed, func(i int) int64 { return g.members[i].confirmed })
	}
}

// settle follows any change of the counts, and reports whether it ended the restore.
func (g *partitionGroup) settle() (restored bool) {
	if g.open == 0 {
		for _, part := range g.members {
			part.confirmed = part.next
		}
	}
	restored = g.restoring && g.replays == 0 && !slices.ContainsFunc(g.members, func(part *partition) bool { return part.replaying })
	g.restoring = g.restoring && !restored
	return restored
}
