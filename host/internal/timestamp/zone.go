package timestamp

import (
	"time"
)

// IsUTC reports whether a zone has always kept UTC, under whatever name.
func IsUTC(location *time.Location) bool {
	epoch := time.Unix(0, 0).In(location)
	_, offset := epoch.Zone()
	start, end := epoch.ZoneBounds()
	return offset == 0 && start.IsZero() && end.IsZero()
}
