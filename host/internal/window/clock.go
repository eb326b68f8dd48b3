package window

import "slices"

const (
	// roundRows is how many records give one reading of the stream's time.
	roundRows = 128
	// A reading is the median of the round's first maxVotes times, of which one entity
	// gives no more than entityVotes.
	maxVotes    = 32
	entityVotes = maxVotes/2 - 1
	// sustainedRounds is how many readings in a row must agree on a move.
	sustainedRounds = 4
	// aloneRounds is how long one entity must have a stream to itself before the
	// others count as gone.
	aloneRounds = 128
)

// clock tells the stream's time by one kind of entity. It moves, in either direction,
// only as far as its last few readings all agree, and no one entity can raise a
// reading while others are active.
type clock struct {
	now int64
	// readings are the latest, oldest first.
	readings []int64

	// The votes of the current round.
	voters []voter
	votes  []vote

	// shared says that the stream has had more than one entity. The last alone rounds
	// had only records of sole, whose time was at least aloneSince.
	shared            bool
	sole              Key
	alone, aloneSince int64
	// empty counts the last rounds that had no record with an entity.
	empty int64
}

type voter struct {
	key   Key
	hash  uint64
	votes int
}

type vote struct {
	second int64
	voter  int
}

func (c *clock) full() bool { return len(c.votes) == maxVotes }

// vote must not be called when the round is full.
func (c *clock) vote(key *Key, second int64) {
	i, hash := 0, key.Hash()
	for i < len(c.voters) && (c.voters[i].hash != hash || !c.voters[i].key.is(key)) {
		i++
	}
	if i == len(c.voters) {
		c.voters = append(c.voters, voter{key: *key, hash: hash})
	}
	if c.voters[i].votes < entityVotes {
		c.voters[i].votes++
		c.votes = append(c.votes, vote{second, i})
	}
}

// endRound moves the clock. An entity that is idle for silence seconds would expire.
// The round's last records, with or without an entity, are dated lately.
func (c *clock) endRound(silence, lately int64) {
	reading, ok := c.reading(silence, lately)
	c.voters, c.votes = c.voters[:0], c.votes[:0]
	if !ok {
		return
	}
	if len(c.readings) == sustainedRounds {
		c.readings = slices.Delete(c.readings, 0, 1)
	}
	c.readings = append(c.readings, reading)
	if len(c.readings) == sustainedRounds {
		c.now = min(max(c.now, slices.Min(c.readings)), slices.Max(c.readings))
	}
}

func (c *clock) reading(silence, lately int64) (second int64, ok bool) {
	if len(c.votes) == 0 {
		// Records with no entity may all come from one wrong clock, so they tell the
		// time only while no entity does.
		c.empty = min(c.empty+1, aloneRounds)
		return lately, !c.shared && c.alone == 0 || c.empty == aloneRounds
	}
	c.empty = 0
	busiest := 0
	for i, v := range c.voters {
		if v.votes > c.voters[busiest].votes {
			busiest = i
		}
	}
	all, others := make([]int64, 0, maxVotes), make([]int64, 0, maxVotes)
	for _, v := range c.votes {
		all = append(all, v.second)
		if v.voter != busiest {
			others = append(others, v.second)
		}
	}
	slices.Sort(all)
	slices.Sort(others)
	median := all[(len(all)-1)/2]
	if len(others) > 0 {
		c.shared, c.alone = true, 0
		return min(median, others[len(others)/2]), true
	}
	// An entity that has the stream to itself gives one reading, which moves nothing
	// alone, and no more until the others have been silent for long, by its own time.
	if key := &c.voters[0].key; c.alone == 0 || !c.sole.is(key) {
		c.shared = c.shared || c.alone > 0
		c.sole, c.alone, c.aloneSince = *key, 1, median
		return median, true
	}
	c.alone, c.aloneSince = min(c.alone+1, aloneRounds), min(c.aloneSince, median)
	return median, !c.shared || c.alone == aloneRounds && median-c.aloneSince > silence
}

const (
	// An entity's time moves to that of a record once this many more of its later
	// records are dated no earlier than are dated earlier.
	sustainedRecords = 8
	// sustainedAhead stands in its place for a time far ahead of the stream's.
	sustainedAhead = 1024
)

// entityClock finds the times that an entity's records sustain.
type entityClock struct {
	candidate int64
	lead      int32
}

// vote returns a time that is now sustained, if there is one, and by how many records.
// Up to slack seconds ahead of the stream, an entity is held to the stream's time.
func (c *entityClock) vote(second, stream, slack int64) (sustained int64, records int) {
	// A record that is behind ends no wait, or an earlier file would lose its first records.
	if second < c.candidate {
		c.lead--
		if c.lead < 0 {
			*c = entityClock{candidate: second}
		}
		return 0, 0
	}
	c.lead++
	switch {
	case c.lead >= sustainedRecords && c.candidate <= stream+slack:
		sustained, records = min(c.candidate, stream), int(c.lead)
	case c.lead >= sustainedAhead:
		sustained, records = c.candidate, int(c.lead)
	default:
		return 0, 0
	}
	*c = entityClock{candidate: second}
	return sustained, records
}

// LastMillis returns the time of the last record that the patterns have seen, if there was one.
func (s *Store) LastMillis() (millis int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.timing.previous, s.timing.previous != beforeAll
}
