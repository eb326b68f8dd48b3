package reasons

import (
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/host"
)

// maxRecords is how many of the records that met a step are named.
const maxRecords = 10

func (p *Page) step(step host.PatternStep, indent string) {
	p.Line("  %4d  %-7s  %s%s", step.Line, "", indent, step.Text)
	detail := func(text string) { p.Line("%17s%s  | %s", "", indent, text) }
	shown := step.Records[max(len(step.Records)-maxRecords, 0):]
	if hidden := len(step.Records) - len(shown); hidden > 0 {
		detail(fmt.Sprintf("met by %d earlier records, which --json lists", hidden))
	}
	for _, r := range shown {
		detail("met by " + record(r))
	}
	if step.Met {
		detail("this record meets it")
	}
}

func record(r host.Record) string {
	at := r.Time.UTC().Format(time.RFC3339Nano)
	if r.Number == nil {
		return "the record at " + at
	}
	return fmt.Sprintf("row %d, at %s", *r.Number, at)
}
