package csv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// habits is a set of ways to write numbers and dates.
type habits uint8

const (
	decimalPoint habits = 1 << iota
	decimalComma
	dayFirst
	monthFirst

	decimals = decimalPoint | decimalComma
	orders   = dayFirst | monthFirst
)

// survey is what the unambiguous cells of an input say about the others. It is
// of all rows or of none, so that no row's place matters, and is taken only when
// a decoder asks.
type survey struct {
	table *table
	// open is nil when the input cannot be read twice.
	open func() lines.Scanner

	mutex   sync.Mutex
	taken   bool
	columns []habits
	all     habits
	// overhang says that every row has more cells than the header.
	overhang bool
	// summed says that findTotal has read the input, and totalLine what it found.
	summed    bool
	totalLine int64
}

// take reads the input unless that has been done or cannot be.
func (s *survey) take(ctx context.Context) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.taken || s.open == nil {
		return nil
	}
	s.columns, s.overhang = make([]habits, len(s.table.names)), true
	err := s.eachRow(ctx, s.note)
	s.taken = err == nil
	return err
}

// eachRow reads the input again, and gives use each record that fits the table, split.
func (s *survey) eachRow(ctx context.Context, use func(*splitter, *lines.Line)) error {
	scanner, sorter, width := s.open(), newSorter(s.table), len(s.table.names)
	scanner.Joiner = sorter
	for line := new(lines.Line); ; scanner.Fill(ctx, false) {
		for scanner.Next(line) {
			record, err := sorter.IsRecord(line)
			if err != nil {
				return nil //nolint:nilerr // The reader stops here too, and reports it.
			}
			if !record || !line.Whole() {
				continue
			}
			if _, fault := sorter.split(line.Text); fault == "" && len(sorter.cells) >= width && sorter.extent() <= width {
				use(&sorter.splitter, line)
			}
		}
		if errors.Is(scanner.Err(), io.EOF) {
			return nil
		}
		if err := errors.Join(scanner.Err(), ctx.Err()); err != nil {
			return fmt.Errorf("reading ahead to settle an ambiguous cell or row: %w", err)
		}
	}
}

func (s *survey) note(sp *splitter, line *lines.Line) {
	s.overhang = s.overhang && len(sp.cells) > s.table.width
	for i := range s.columns {
		value := trim(sp.value(line.Text, sp.cells[i]))
		var shown habits
		if marks := decimalMarks(value); marks == 0 {
			if d, ok := parseDate(value); ok && d.orders != orders {
				shown = d.orders
			}
		} else if marks != decimals {
			shown = marks
		} else if sp.separator == ',' && markOf(value) == '.' {
			shown = decimalPoint
		}
		s.columns[i] |= shown
		s.all |= shown
	}
}

// shows returns the habits among two that a column shows, or else the whole input.
func (s *survey) shows(column int, among habits) habits {
	if !s.taken {
		return 0
	}
	if own := s.columns[column] & among; own != 0 {
		return own
	}
	return s.all & among
}
