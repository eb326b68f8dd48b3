package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
)

// sameCounts checks that each rule's count in got is times that in want.
func sameCounts(gotPath, wantPath string, times int) error {
	got, want := readCounts(gotPath), readCounts(wantPath)
	if len(got) != len(want) || len(want) == 0 {
		return fmt.Errorf("%d rules against %d", len(got), len(want))
	}
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if n, ok := got[id]; !ok {
			return fmt.Errorf("rule %s has no count", id)
		} else if n != want[id]*times {
			return fmt.Errorf("rule %s: %d matches against %d", id, n, want[id]*times)
		}
	}
	return nil
}

func readCounts(path string) (counts map[string]int) {
	check(json.Unmarshal(must(os.ReadFile(path)), &counts))
	return counts
}

// sameDecisions checks that got holds the decisions of want, times over, with
// rows that number on.
func sameDecisions(gotPath, wantPath string, times int) error {
	gotFile, wantFile := must(os.Open(gotPath)), must(os.Open(wantPath))
	defer gotFile.Close()
	defer wantFile.Close()
	got, row := bufio.NewScanner(gotFile), 0
	for range times {
		want := bufio.NewScanner(io.NewSectionReader(wantFile, 0, math.MaxInt64))
		for first := row; want.Scan(); row++ {
			if !got.Scan() {
				return errors.Join(fmt.Errorf("decisions end before row %d", row), got.Err())
			}
			if !sameDecision(got.Bytes(), want.Bytes(), row, row-first) {
				return fmt.Errorf("row %d: %s against %s", row, got.Bytes(), want.Bytes())
			}
		}
		check(want.Err())
	}
	if row == 0 {
		return errors.New("there are no decisions to compare")
	}
	if got.Scan() {
		return fmt.Errorf("decisions go on past the peer's %d", row)
	}
	return got.Err()
}

// sameDecision compares values, and parses them only if they are spelt differently.
func sameDecision(got, want []byte, gotRow, wantRow int) bool {
	if rest := afterRow(got, gotRow); rest != nil && bytes.Equal(rest, afterRow(want, wantRow)) {
		return true
	}
	var g, w map[string]any
	if json.Unmarshal(got, &g) != nil || json.Unmarshal(want, &w) != nil || g["row"] != float64(gotRow) || w["row"] != float64(wantRow) {
		return false
	}
	w["row"] = g["row"]
	return reflect.DeepEqual(g, w)
}

// afterRow returns the rest of a line that starts with the given row, or nil.
func afterRow(line []byte, row int) []byte {
	prefix := append(strconv.AppendInt(append(make([]byte, 0, 32), `{"row":`...), int64(row), 10), ',')
	if rest, ok := bytes.CutPrefix(line, prefix); ok {
		return rest
	}
	return nil
}
