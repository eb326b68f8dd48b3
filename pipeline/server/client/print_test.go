package client

import (
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestCausesAndGapsAreSpeltOut(t *testing.T) {
	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.Local)
	for _, c := range [][2]string{
		{cause("the rules do not load:\nr.yaml:1: one\nr.yaml:2: two"), "the rules do not load: r.yaml:1: one (and 1 more)"},
		{cause("cannot start:"), "cannot start:"},
		{stretch(spec.Gap{From: noon, To: noon.Add(time.Minute)}), "from 2026-01-31 12:00:00 to 2026-01-31 12:01:00"},
		{stretch(spec.Gap{From: noon}), "from 2026-01-31 12:00:00 to now"},
		{stretch(spec.Gap{To: noon}), "from an unknown time to 2026-01-31 12:00:00"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
