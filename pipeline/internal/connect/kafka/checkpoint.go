//go:build cgo && !nokafka

package kafka

import (
	"slices"
	"strconv"
	"strings"
)

// The metadata of a committed offset is a version and then fields, with spaces between them.
// Version 1 has the field from, which is where the windows start. Version 2 has topic, which
// is the topic's id, and from only if there are windows. It may have forgotten, which is the
// latest time, in epoch seconds, of a record before from.
const noteVersion1, noteVersion2 = "sluice.windows.v1", "sluice.v2"

// checkpoint is what the group has stored for a partition.
type checkpoint struct {
	// offset is negative when there is none.
	offset int64
	note   string
	// recreated says that there is none because it was one of an earlier topic of that name.
	recreated bool
}

// noteOf leaves out a from that is negative.
func noteOf(topicID string, from int64) string {
	note := noteVersion2 + " topic=" + topicID
	if from >= 0 {
		note += " from=" + strconv.FormatInt(from, 10)
	}
	return note
}

// note is the metadata for an offset that the trail leads to.
func (t *trail) note(topicID string, offset int64) string {
	note := noteOf(topicID, min(t.from, offset))
	if t.forgot {
		note += " forgotten=" + strconv.FormatInt(t.forgotten, 10)
	}
	return note
}

// field is empty for a note that is missing, another program's or another version's.
func (c checkpoint) field(name string) string {
	fields := strings.Split(c.note, " ")
	if !slices.Contains([]string{noteVersion1, noteVersion2}, fields[0]) {
		return ""
	}
	for _, field := range fields[1:] {
		if value, found := strings.CutPrefix(field, name+"="); found {
			return value
		}
	}
	return ""
}

// from is false for a note that does not say where the windows start.
func (c checkpoint) from() (int64, bool) {
	from, err := strconv.ParseInt(c.field("from"), 10, 64)
	return from, err == nil && from >= 0 && from <= c.offset
}

func (c checkpoint) forgotten() (int64, bool) {
	second, err := strconv.ParseInt(c.field("forgotten"), 10, 64)
	return second, err == nil
}

// within returns the checkpoint as it stands in the topic with an id.
func (c checkpoint) within(topicID string) checkpoint {
	if noted := c.field("topic"); noted != "" && topicID != "" && noted != topicID {
		return checkpoint{offset: -1, recreated: true}
	}
	return c
}
