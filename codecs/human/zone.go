package human

import (
	"math"
	"time"
)

const dayMillis = 86_400_000

// Zone converts between instants and one zone's wall clock, in milliseconds. It remembers
// the last offset for as long as that holds. The zero value with a Location is ready.
type Zone struct {
	Location            *time.Location
	from, until, offset int64
}

// Split returns the local day since the epoch, and the milliseconds into it.
func (z *Zone) Split(instant int64) (day, clock int64) {
	// Two days are borrowed so that the remainder and the offset leave clock positive.
	clock = instant%dayMillis + z.offsetAt(instant) + 2*dayMillis
	return instant/dayMillis + clock/dayMillis - 2, clock % dayMillis
}

// Instant returns when the zone's clocks showed a time. One that they showed twice
// is the earlier, and one that they skipped takes the offset from before the change.
func (z *Zone) Instant(wallClock int64) int64 {
	// The ends of the range stand for infinity, and an offset would carry them round to the other end.
	if wallClock > math.MaxInt64-2*dayMillis || wallClock < math.MinInt64+2*dayMillis {
		return wallClock
	}
	before := z.offsetAt(wallClock - dayMillis)
	after := z.offsetAt(wallClock - before)
	if after != before && z.offsetAt(wallClock-after) == after {
		return wallClock - after
	}
	return wallClock - before
}

func (z *Zone) offsetAt(instant int64) int64 {
	if instant < z.from || instant >= z.until {
		z.seek(instant)
	}
	return z.offset
}

func (z *Zone) seek(instant int64) {
	t := time.UnixMilli(instant).In(z.Location)
	_, seconds := t.Zone()
	z.from, z.until, z.offset = math.MinInt64, math.MaxInt64, int64(seconds)*1000
	start, end := t.ZoneBounds()
	if !start.IsZero() {
		z.from = start.UnixMilli()
	}
	if !end.IsZero() {
		z.until = end.UnixMilli()
	}
}
