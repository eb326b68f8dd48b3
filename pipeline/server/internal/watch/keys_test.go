package watch

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// An inline reply and a memory topic's record are not made by package output, so a key
// that is added there must be added to them too.
func TestInlineRepliesAndMemoryTopicsHaveTheKeysOfADecision(t *testing.T) {
	var header strings.Builder
	var options output.Options
	options.Mode, options.MatchedRules = output.CSV, true
	printer, err := output.NewPrinter(&header, blockOver(t, 1, host.Options{}), options)
	same(t, err, nil)
	same(t, printer.Finish(pipeline.Stats{}), nil)

	var inline []string
	for field := range reflect.TypeFor[spec.Decision]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inline = append(inline, name)
	}
	var sink connect.SinkDefinition
	sink.MatchedRules = true
	var notInline, notInMemory []string
	for key := range strings.SplitSeq(strings.TrimSpace(header.String()), ",") {
		if !slices.Contains(inline, key) {
			notInline = append(notInline, key)
		}
		if !fanout.Carries(sink, key) {
			notInMemory = append(notInMemory, key)
		}
	}
	same(t, notInline, []string{"reason_codes"})
	same(t, notInMemory, []string{"row", "reason_codes"})
}
