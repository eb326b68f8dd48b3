package timestamp

import (
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
)

// Zone converts between instants and one zone's wall clock.
type Zone = human.Zone

// IsUTC reports whether a zone has always kept UTC, under whatever name.
func IsUTC(location *time.Location) bool {
	epoch := time.Unix(0, 0).In(location)
	_, offset := epoch.Zone()
	start, end := epoch.ZoneBounds()
	return offset == 0 && start.IsZero() && end.IsZero()
}
