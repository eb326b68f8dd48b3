package host

import (
	"errors"
	"time"

	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// ParseTime reads a time as a rule file writes one: a date, a time with its zone, or
// epoch milliseconds that can be no other unit.
func ParseTime(text string) (time.Time, error) {
	return parseTime(text, timestamp.Hint{NeedsZone: true})
}

// ParseEventTime reads a value of [Ruleset.TimeField], given as text, by that field's hint.
func (r *Ruleset) ParseEventTime(text string) (time.Time, error) {
	return parseTime(text, r.file.TimeHint(r.file.TimeField))
}

func parseTime(text string, hint timestamp.Hint) (time.Time, error) {
	millis, problem := syntax.TimeLiteral(text, hint)
	if problem != "" {
		return time.Time{}, errors.New(problem)
	}
	return time.UnixMilli(millis).UTC(), nil
}
