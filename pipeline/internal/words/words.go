// Package words has the phrases that several commands say.
package words

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline"
)

// Plural gives a count with its noun.
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Rejections sums up a run's rejected records. That a file had no readable
// record can be said only of a complete run.
func Rejections(stats *pipeline.Stats, deadLetterLog string, complete bool) (messages []string) {
	if stats.Rejected > 0 {
		var codes []string
		for _, code := range slices.Sorted(maps.Keys(stats.Faults)) {
			codes = append(codes, fmt.Sprintf("%d %s", stats.Faults[code], code))
		}
		fate := "--dead-letter-log FILE would keep them"
		if deadLetterLog != "" {
			fate = "written to " + deadLetterLog
		}
		messages = append(messages, fmt.Sprintf("rejected records: %s; %s", strings.Join(codes, ", "), fate))
	}
	for i := 0; complete && i < len(stats.Unreadable); i++ {
		messages = append(messages, fmt.Sprintf("WARNING: NOT ONE RECORD of %s could be read; check its format and --input", stats.Unreadable[i]))
	}
	return messages
}
