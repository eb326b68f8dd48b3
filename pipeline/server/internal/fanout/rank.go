package fanout

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
)

// Rank is a record's place in a log that can be read again.
type Rank struct {
	// Offset is that of its message, within which Record counts from 0.
	Offset, Record int64
}

// After reports whether r comes later than other.
func (r Rank) After(other Rank) bool {
	return r.Offset > other.Offset || r.Offset == other.Offset && r.Record > other.Record
}

// SentRank is a rank in the series that Sender names. Those rise, and a message that comes again has the one that it had.
type SentRank struct {
	Sender uint64
	Rank
}

// IsTimer reports whether the rank is a timer's. Timers come in no order that would tell a repeat, so each is a series of its own.
func (r Rank) IsTimer() bool { return r.Offset < 0 }

// Ranks places each message of a memory topic's chunk. Any other chunk has none.
func Ranks(chunk *codecs.Chunk) []SentRank {
	if d, ok := chunk.Part.(*decided); ok {
		return d.ranks
	}
	return nil
}

// rank gives the rows their ranks in the log that the events come from, directly or through
// other jobs. Each way from a partition to here is a sender, since only there is the order kept.
func (d *decided) rank(b *pipeline.Batch, epoch uint64) {
	if earlier, chained := d.source.raw.Part.(*decided); chained {
		d.ranks = make([]SentRank, len(d.rows))
		for i, message := range d.messages {
			d.ranks[i] = earlier.ranks[message]
		}
	} else {
		d.ranks = d.ranksInLog(b)
	}
	senders := map[[2]uint64]uint64{}
	for i, message := range d.messages {
		way := [2]uint64{d.ranks[i].Sender, uint64(b.Work.Log(int(message)).Partition)}
		sender, known := senders[way]
		if !known {
			// Checkpoints hold the sender, so its text must not change between releases.
			sum := sha256.Sum256(fmt.Appendf(nil, `%d %d "%d" %s`, way[0], epoch, way[1], d.sink.identity))
			sender = binary.BigEndian.Uint64(sum[:])
			senders[way] = sender
		}
		d.ranks[i].Sender = sender
	}
}

// ranksInLog counts the unreadable records of a message too, as which those are can change with the rules.
func (d *decided) ranksInLog(b *pipeline.Batch) []SentRank {
	ranks := make([]SentRank, 0, len(d.rows))
	// first is the row number of the first record of the message at hand.
	message, first, faults := -1, int64(0), b.Faults
	see := func(m int, record int64) {
		if m != message {
			message, first = m, record
		}
	}
	spans, repeats := b.Spans, b.Repeats
	for len(ranks) < len(d.rows) {
		span := spans[0]
		if len(repeats) > 0 && repeats[0].Row < span.Row {
			span, repeats = repeats[0], repeats[1:]
		} else {
			spans = spans[1:]
		}
		for ; len(faults) > 0 && faults[0].Row < span.Row; faults = faults[1:] {
			see(faults[0].Message, faults[0].Row)
		}
		for row := span.Start; row < span.End && len(ranks) < len(d.rows); row++ {
			record := span.Row + int64(row-span.Start)
			if next := len(ranks); int(d.rows[next]) != row {
				see(b.Rows.Place(row).Message, record)
			} else {
				see(int(d.messages[next]), record)
				ranks = append(ranks, SentRank{Rank: Rank{Offset: d.source.raw.Metadata[message].Offset, Record: record - first}})
			}
		}
	}
	return ranks
}
