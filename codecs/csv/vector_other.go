//go:build !amd64 || purego

package csv

var useVectors = false

// splitRow takes no row here, which leaves them all to splitter.split.
func splitRow(*byte, int, byte, *cell, int) (count int, ascii bool) { return 0, false }

// setCells takes no step here, which leaves them all to decoder.setCell.
func setCells(_ *byte, _ *cell, from *step, _ int) (left *step) { return from }
