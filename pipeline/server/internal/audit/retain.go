package audit

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// tokenID finds a line's token without decoding it, since every change waits for a rotation.
var tokenID = regexp.MustCompile(`"token_id":"[^"]*"`)

// keepQuietCallers merges the oldest file, which a rotation is about to replace, into the next.
// The tokens with the most lines lose their oldest, so no caller can push another's out of the log.
func (l *Log) keepQuietCallers() {
	oldest, err := os.ReadFile(l.name(rotated))
	if err != nil {
		return
	}
	next, err := os.ReadFile(l.name(rotated - 1))
	if err != nil {
		return
	}
	lines := slices.AppendSeq(slices.Collect(bytes.Lines(oldest)), bytes.Lines(next))
	sizes := map[string]int64{}
	for _, line := range lines {
		sizes[string(tokenID.Find(line))] += int64(len(line))
	}
	share := largestShare(slices.Sorted(maps.Values(sizes)), l.maxBytes)
	var kept []byte
	for _, line := range lines {
		token := string(tokenID.Find(line))
		if sizes[token] <= share {
			kept = append(kept, line...)
		}
		sizes[token] -= int64(len(line))
	}
	// On a full disk the rotation goes on without this, and so frees room.
	_ = folder.Replace(filepath.Dir(l.path), filepath.Base(l.name(rotated-1)), kept)
}

// largestShare returns the limit for each of the rising sizes under which they fit the room together.
func largestShare(sizes []int64, room int64) int64 {
	left := room
	for i, size := range sizes {
		if share := left / int64(len(sizes)-i); size > share {
			return share
		}
		left -= size
	}
	return room
}
