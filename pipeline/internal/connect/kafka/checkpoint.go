//go:build cgo && !nokafka

package kafka

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/replay"
)

// The metadata of a committed offset is a version and then fields, with spaces between them.
// Version 1 has the field from, which is where the windows start. Version 2 has topic, which
// is the topic's id, and from only if there are windows. It may have forgotten, fired and idle.
const metadataVersion1, metadataVersion2 = "sluice.windows.v1", "sluice.v2"

// checkpoint is what the group stores for a partition.
type checkpoint struct {
	// offset is negative when there is none.
	offset int64
	// topicID tells an offset in a deleted topic of the same name. It may be empty.
	topicID string
	// windows says where they start, if windowed is set.
	windows  replay.Start
	windowed bool
	timers   replay.Timers
}

// readCheckpoint passes over metadata that is another program's or another version's.
func readCheckpoint(offset int64, metadata string) checkpoint {
	c, fields := checkpoint{offset: offset}, strings.Split(metadata, " ")
	if fields[0] != metadataVersion1 && fields[0] != metadataVersion2 {
		return c
	}
	for _, field := range fields[1:] {
		name, text, _ := strings.Cut(field, "=")
		n, err := strconv.ParseInt(text, 10, 64)
		switch name {
		case "topic":
			c.topicID = text
		case "from":
			c.windows.From, c.windowed = n, err == nil && n >= 0 && n <= offset
		case "forgotten":
			c.windows.Forgotten, c.windows.Forgot = n, err == nil
		case "fired":
			note, _ := base64.RawURLEncoding.DecodeString(text) // The windows refuse a damaged note.
			c.timers.Fired = string(note)
		case "idle":
			c.timers.Idle = time.Duration(max(n, 0)) * time.Millisecond
		}
	}
	return c
}

func (c checkpoint) metadata() string {
	text := metadataVersion2 + " topic=" + c.topicID
	if c.windowed {
		text += fmt.Sprint(" from=", c.windows.From)
	}
	if c.windowed && c.windows.Forgot {
		text += fmt.Sprint(" forgotten=", c.windows.Forgotten)
	}
	if c.windowed && c.timers != (replay.Timers{}) {
		text += fmt.Sprintf(" fired=%s idle=%d", base64.RawURLEncoding.EncodeToString([]byte(c.timers.Fired)), c.timers.Idle.Milliseconds())
	}
	return text
}
