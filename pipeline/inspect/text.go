package inspect

import (
	"fmt"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/output"
)

const (
	// maxPadded keeps one long name from pushing every line aside.
	maxPadded = 48
	// maxRowBytes is where a record is cut short.
	maxRowBytes = 1000
)

// String lays the report out for a person, with control characters escaped.
func (r *Report) String() string {
	if r.Records == 0 {
		return "The input has no records.\n"
	}
	var text strings.Builder
	extent := "the first"
	if r.Complete {
		extent = "all"
	}
	fmt.Fprintf(&text, "Format: %s\nRead:   %s %s", r.Format, extent, words.Plural(r.Records, "record"))
	if r.Rejected > 0 {
		fmt.Fprintf(&text, ", %d bad", r.Rejected)
	}
	text.WriteString("\n")
	r.writeFields(&text)
	if len(r.Rows) > 0 {
		text.WriteString("\nRows:\n")
	}
	for _, row := range r.Rows {
		fmt.Fprintln(&text, output.Printable(human.Clip(string(row), maxRowBytes)))
	}
	if len(r.Bad) > 0 {
		text.WriteString("\nBad records:\n")
	}
	for _, bad := range r.Bad {
		fmt.Fprintln(&text, output.Printable(bad.Location+": "+bad.Code+": "+bad.Message))
	}
	if more := r.Rejected - int64(len(r.Bad)); more > 0 {
		fmt.Fprintf(&text, "and %d more\n", more)
	}
	return text.String()
}

func (r *Report) writeFields(text *strings.Builder) {
	if len(r.Fields) == 0 {
		return
	}
	lines := [][3]string{{"FIELD", "TYPE", "NULL"}}
	for _, f := range r.Fields {
		lines = append(lines, [3]string{output.Printable(f.Name), output.Printable(strings.Join(f.Types, ", ")), share(f.Nulls, f.Of)})
	}
	var widths [2]int
	for _, line := range lines {
		for i := range widths {
			widths[i] = max(widths[i], min(uniseg.StringWidth(line[i]), maxPadded))
		}
	}
	text.WriteString("\n")
	for _, line := range lines {
		for i, width := range widths {
			text.WriteString(line[i] + strings.Repeat(" ", max(width-uniseg.StringWidth(line[i]), 0)+2))
		}
		text.WriteString(line[2] + "\n")
	}
}

// share says 0% and 100% only when they are exact.
func share(part, whole int64) string {
	if whole == 0 {
		return "-"
	}
	switch percent := (200*part + whole) / (2 * whole); {
	case percent == 0 && part > 0:
		return "<1%"
	case percent == 100 && part < whole:
		return ">99%"
	default:
		return fmt.Sprintf("%d%%", percent)
	}
}
