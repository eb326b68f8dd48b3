//go:build !purego

package csv

import (
	"golang.org/x/sys/cpu"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

//go:generate go run ./internal/gen -out vector_amd64.s

var useVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPCLMULQDQ && cpu.X86.HasPOPCNT

// splitRow is splitter.split for a row with no padding, no escape and no fault,
// in a copy of size bytes that end with a separator. For another row, or one of
// more than most cells, it returns zeros.
//
//go:noescape
func splitRow(text *byte, size int, separator byte, cells *cell, most int) (count int, ascii bool)

// setCells takes steps, from the given one on, and returns the first that it
// leaves to decoder.setCell. The text is a copy of a row that is valid UTF-8.
//
//go:noescape
func setCells(text *byte, cells *cell, from *step, row int) (left *step)

// The assembly reads these through go_asm.h, so it follows any change of layout.
//
//nolint:unused // Only assembly uses them.
const columnKinds, columnSlots, columnText = column.KindsOffset, column.SlotsOffset, column.TextOffset
