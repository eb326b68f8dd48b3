package timestamp

import (
	"errors"
	"math"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Unit is what a number counts since the epoch.
type Unit uint8

// The units. NoUnit is milliseconds, for the numbers that can be nothing else.
const (
	NoUnit Unit = iota
	Seconds
	Milliseconds
	Microseconds
	Nanoseconds
)

// With no unit, numbers from FirstSeconds to LastSeconds may be seconds of this
// century, and those from FirstFiner up microseconds or nanoseconds.
const (
	FirstSeconds = 1e9
	LastSeconds  = 4e9
	FirstFiner   = 1e15
)

// The reasons for which a value gives no time.
var (
	ErrNoTime = errors.New("is no time")
	// The others are ambiguities, which a hint settles.
	ErrMaybeSeconds = errors.New("may be epoch seconds, or milliseconds in 1970")
	ErrMaybeFiner   = errors.New("is too large for epoch milliseconds, and may be microseconds or nanoseconds")
	ErrNoZone       = errors.New("is a time of day with no zone")
)

// IsAmbiguous reports whether err is one of the ambiguities.
func IsAmbiguous(err error) bool { return err != nil && !errors.Is(err, ErrNoTime) }

// Hint is what a rule file says about a field's times. It is comparable.
type Hint struct {
	Unit   Unit
	Format Format
	// Zone is that of the values that name none. Without it they are in UTC, unless
	// NeedsZone says that a time of day is then ambiguous.
	Zone      *time.Location
	NeedsZone bool
}

// Parse reads text by the hint's format or, without one, as the function [Parse] does.
func (h *Hint) Parse(text []byte) (millis int64, form Form, ok bool) {
	if h.Format != (Format{}) {
		return h.Format.parse(text)
	}
	return Parse(text)
}

// Place returns the instant of a time of any form. It keeps what it learns in zone.
func (h *Hint) Place(millis int64, form Form, zone *human.Zone) (int64, error) {
	switch {
	case form == Instant:
	case h.Zone != nil:
		zone.Location = h.Zone
		return zone.Instant(millis), nil
	case form == WallClock && h.NeedsZone:
		return 0, ErrNoZone
	}
	return millis, nil
}

// Epoch reads a count of the hint's unit.
func (h *Hint) Epoch(n number.Number) (int64, error) {
	const endOf9999 = 253_402_300_800
	f := n.Float64()
	count, whole := n.Int64()
	switch {
	case h.Unit == NoUnit && f >= FirstSeconds && f <= LastSeconds:
		return 0, ErrMaybeSeconds
	case h.Unit == NoUnit && f >= FirstFiner:
		return 0, ErrMaybeFiner
	case h.Unit == Seconds && math.Abs(f) >= endOf9999:
		// Such a number is in a finer unit than the hint says.
		return 0, ErrNoTime
	case h.Unit == Seconds:
		// The product may fall on either side of the millisecond that the decimal names.
		millis := math.Round(f * 1000)
		if millis/1000 > f {
			millis--
		}
		return int64(millis), nil
	case !whole:
		count, whole = number.Float(math.Floor(f)).Int64()
	}
	if !whole {
		return 0, ErrNoTime
	}
	per := [...]int64{NoUnit: 1, Milliseconds: 1, Microseconds: 1e3, Nanoseconds: 1e6}[h.Unit]
	return count/per + count%per>>63, nil
}

// Literal reads the spelling of a time in a rule file or a setting: by the hint's
// format if it fits that, and else as the function [Parse] does.
func (h *Hint) Literal(text string) (int64, error) {
	millis, form, ok := h.Parse([]byte(text))
	if !ok {
		millis, form, ok = Parse([]byte(text))
	}
	if !ok {
		return 0, ErrNoTime
	}
	return h.Place(millis, form, new(human.Zone))
}
