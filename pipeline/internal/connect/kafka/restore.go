//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// States returns the window states of the assigned partitions. Any goroutine may call it.
func (c *Client) States() []*host.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	states := make([]*host.State, 0, len(c.groups))
	for _, l := range c.groups {
		states = append(states, l.memory.state)
	}
	return states
}

// CheckScope returns why rules with windows cannot run, if they cannot. Any goroutine may call it.
func (c *Client) CheckScope() error {
	if n := c.inputs.Load(); n > 1 && c.config.Scope == "" {
		return fmt.Errorf("windows and de-duplication on %d partitions need a choice: --window-scope process counts across all of them in one process, "+
			"and --window-scope partition counts within each, which is right only if the topic is keyed by the entity", n)
	}
	return nil
}

// planRestore sets a new partition group's partitions back to where their windows start.
func (p *poller) planRestore(l *partitionGroup, stored map[Partition]checkpoint) {
	if !p.config.Windowed() {
		return
	}
	var offsets int64
	for _, part := range l.members {
		at := stored[part.id]
		from, known := at.from()
		switch {
		case at.offset <= 0:
		case !known:
			p.config.Logger.Warn("the group's offset does not say where the windows start, so they start empty and warm up",
				"partition", part.id.String(), "offset", at.offset)
		case from < at.offset:
			part.cursor, part.trail, part.committedFrom = from, trail{from: from, end: from}, from
			part.replayTo, part.replaying, l.restoring = at.offset, true, true
			offsets += at.offset - from
		}
		if through, noted := at.forgotten(); known && noted {
			part.trail.forget(through)
			l.memory.state.Forget(through)
		} else if known && from > 0 {
			l.forgetUndated()
		}
	}
	if l.restoring {
		p.config.Logger.Info("restoring windows", "partition", l.domain.Name, "offsets", offsets)
	}
}

// forgetUndated says that the restore leaves out records whose latest time was not noted.
func (l *partitionGroup) forgetUndated() {
	l.undated = true
	l.memory.state.ForgetUndated()
}

// noteForgotten gives the trails the time that the state has found for those records.
func (l *partitionGroup) noteForgotten() {
	through, ok := l.memory.state.Forgotten()
	if !ok {
		return
	}
	l.undated = false
	for _, part := range l.members {
		part.trail.forget(through)
	}
}

// remember adds acknowledged work to the trails. During a restore their starts
// stay as they are stored, so a second crash reads the same again.
func (l *partitionGroup) remember(work *pipeline.Work, windowed bool) {
	if l.undated && !work.Replay {
		l.noteForgotten()
	}
	for _, part := range l.members {
		end := part.confirmed
		if work.Replay {
			end = max(part.replayed, part.trail.end)
		}
		part.trail.extend(end, work.Effect.Latest)
		if !windowed && work.Effect.Latest == host.NoTime {
			part.trail.marks = nil
		}
		if !work.Replay {
			part.trail.trim(work.Effect.Horizon)
		}
	}
}

func (c *Client) announceRestored(l *partitionGroup) {
	c.config.Logger.Info("windows restored", "partition", l.domain.Name)
	if c.config.Budget == nil {
		return
	}
	if used, limit := c.config.Budget.Bytes(); used >= limit/8*7-limit/64 {
		c.config.Logger.Warn("the window state is full or nearly so, and the restore may have left records out; raise --window-max-mb and restart",
			"partition", l.domain.Name)
	}
}

// skipDeleted moves restores past what the log no longer has. They never pass the
// group's offset, so a loss of undecided messages still stops the run.
func (p *poller) skipDeleted() error {
	ids := p.owned()
	starts, err := p.offsetsAt(ids, rd.OffsetBeginning, requestWait)
	if err != nil {
		return err
	}
	var moved []Partition
	eager := !p.cooperative()
	for _, id := range ids {
		part := p.partitions[id]
		if part.cursor >= part.replayTo || !part.stranded && (!eager || starts[id] <= part.cursor) {
			continue
		}
		to := part.replayTo
		if starts[id] > part.cursor {
			to = min(to, starts[id])
		}
		p.config.Logger.Warn("messages that the windows need were deleted, so they may count too little until they warm up; keep the topic's messages for longer",
			"partition", id.String(), "first_missing", part.cursor, "resuming_at", to)
		p.locked(part.group.forgetUndated)
		part.cursor, part.stranded, moved = to, false, append(moved, id)
	}
	p.stranded = false
	if len(moved) == 0 {
		return nil
	}
	if err := p.reassign(moved); err != nil {
		p.end(fmt.Errorf("%s: going on past deleted messages: %w", moved[0], err))
	}
	for _, id := range moved {
		p.touch(p.partitions[id])
	}
	p.publish()
	return nil
}

// reassign starts partitions at their cursors, which those that were out of range
// cannot seek to. The eager protocol can only do so for all that are owned.
func (p *poller) reassign(ids []Partition) (err error) {
	eager := !p.cooperative()
	if eager {
		ids, err = p.owned(), p.consumer.Unassign()
	} else {
		err = p.consumer.IncrementalUnassign(listOf(ids, rd.OffsetInvalid))
	}
	if err == nil {
		err = p.fetch(ids)
	}
	// The stop has detached the partitions. Errors that they left behind do not go stale as messages do.
	for _, queue := range append(slices.Collect(maps.Values(p.queues)), p.queue) {
		for more := eager; more; {
			more = len(queue.Fetch(p.config.BatchSize, maxBatchBytes, 0)) > 0
		}
	}
	for _, id := range ids {
		err = cmp.Or(err, p.attach(id))
	}
	return err
}

// ownsAll reports whether an assignment may be worked on under [ProcessScope]. A
// member that had all the partitions waits to get them back, and a newcomer fails.
func (p *poller) ownsAll(ids []Partition) (bool, error) {
	for id := range p.spans {
		switch {
		case slices.Contains(ids, id):
			continue
		case len(ids) > 0 && !p.incumbent:
			return false, fmt.Errorf("another member shares the partitions, and --window-scope process needs all %d; run one process for this group", len(p.spans))
		}
		p.config.Logger.Warn("standing by: another member of the group has partitions, and --window-scope process needs them all", "group", p.config.GroupID)
		return false, nil
	}
	p.incumbent = true
	return true, nil
}
