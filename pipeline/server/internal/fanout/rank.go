package fanout

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
)

// Reading says which job's pass through which log a chunk belongs to. What that job
// sends to a memory topic is ranked within it, so that subscribers can tell its repeats.
type Reading struct {
	// Epoch is another number for each job and stream, and whenever the offsets start anew.
	Epoch     uint64
	Partition int32
}

// Rank is a record's place in a log that can be read again.
type Rank struct {
	// Offset is that of its message, within which Record counts from 0.
	Offset, Record int64
}

// After reports whether r comes later than other.
func (r Rank) After(other Rank) bool {
	return r.Offset > other.Offset || r.Offset == other.Offset && r.Record > other.Record
}

// Ranks places each message of a memory topic's chunk in the series that sender names. They
// rise, and a message that comes again has the rank that it had. Any other chunk has none.
func Ranks(chunk *codecs.Chunk) (sender uint64, ranks []Rank) {
	if d, ok := chunk.Part.(*decided); ok {
		return d.sender, d.ranks
	}
	return 0, nil
}

// rank gives the rows their ranks in the log that the events come from, directly or through
// other jobs. Each way from the log to here is a sender, since only there is the order kept.
func (d *decided) rank(b *pipeline.Batch, reading Reading) {
	var way uint64
	switch earlier, chained := d.source.raw.Part.(*decided); {
	case len(d.rows) == 0:
		return
	case chained:
		way, d.ranks = earlier.sender, make([]Rank, len(d.rows))
		for i, message := range d.messages {
			d.ranks[i] = earlier.ranks[message]
		}
	default:
		d.ranks = d.ranksInLog(b)
	}
	// Checkpoints hold the sender, so its text must not change between releases.
	sum := sha256.Sum256(fmt.Appendf(nil, `%d %d "%d" %s`, way, reading.Epoch, reading.Partition, d.sink.identity))
	d.sender = binary.BigEndian.Uint64(sum[:])
}

// ranksInLog counts the unreadable records of a message too, as which those are can change with the rules.
func (d *decided) ranksInLog(b *pipeline.Batch) []Rank {
	ranks := make([]Rank, 0, len(d.rows))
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
				ranks = append(ranks, Rank{Offset: d.source.raw.Metadata[message].Offset, Record: record - first})
			}
		}
	}
	return ranks
}

// from returns the rows from one on.
func (d *decided) from(row int) *decided {
	rest := *d
	rest.rows, rest.messages, rest.decisions = d.rows[row:], d.messages[row:], d.decisions[row:]
	if d.ranks != nil {
		rest.ranks = d.ranks[row:]
	}
	if d.sink.definition.MatchedRules {
		rest.ends = d.ends[row:]
	}
	return &rest
}
