package host

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

func (l *loader) loadLookup(ctx context.Context, declared *syntax.Lookup) (entries int) {
	set := plan.Set{Path: beside(declared.File, declared.Path)}
	src, err := l.fetch(ctx, LookupFile, set.Path)
	if err != nil {
		l.problem(declared.Pos, "cannot read lookup %q: %v", declared.Name, err)
		return 0
	}
	// A large file is hashed while it is parsed.
	hashed := make(chan [sha256.Size]byte, 1)
	go func() { hashed <- sha256.Sum256(src) }()
	defer func() {
		sum := <-hashed
		l.digest.Write(sum[:])
		declared.Digest = string(sum[:])
	}()
	file := lookup.File{Data: src, Column: declared.Column, Encoding: declared.Encoding, Account: l.inputs.Account, Name: fmt.Sprintf("lookup %q", declared.Name)}
	reading, kept := lookupBytes(declared, file)
	l.inputs.Account.Charge(reading+kept, file.Name)
	defer l.inputs.Account.Refund(reading)
	var doubts, problems []lookup.Problem
	switch {
	case declared.IsTable():
		set.Table, doubts, problems = readTable(declared, file)
	case declared.Kind == syntax.StringSet:
		set.Strings, doubts, problems = file.Strings()
	case declared.Kind == syntax.IntSet:
		set.Ints, problems = file.Ints()
	default:
		set.Networks, problems = file.Networks(declared.Kind == syntax.IPv4Set)
	}
	if problems == nil {
		entries = set.Len()
	}
	if problems == nil && entries == 0 {
		doubts = append(doubts, lookup.Problem{Message: "it has no entries"})
	}
	add := func(to *[]Problem, found []lookup.Problem) {
		for _, p := range found {
			placed := Problem{File: set.Path, Line: p.Line, Message: file.Name + ": " + p.Message, Suggestion: human.Nearest(p.Column, p.Header)}
			if i := declared.Place(p.Column); i >= 0 {
				use := declared.Columns[i]
				placed.File, placed.Line, placed.Column, placed.Rule = use.File, use.Line, use.Column, use.Rule
			}
			*to = append(*to, placed)
		}
	}
	add(&l.problems, problems)
	add(&l.warnings, doubts)
	l.inputs.Lookups[declared] = set
	return entries
}

func readTable(declared *syntax.Lookup, file lookup.File) (_ *lookup.Table, doubts, problems []lookup.Problem) {
	times := expiryReader{hint: declared.Times}
	shape := lookup.Shape{Set: declared.Kind != syntax.Table, Expires: declared.Expires, Time: times.read, Decimal: declared.Decimal}
	switch {
	case declared.Kind == syntax.IPv4Set:
		shape.Keys = lookup.IPv4CIDRs
	case declared.HoldsNetworks():
		shape.Keys = lookup.CIDRs
	case declared.Kind == syntax.IntSet:
		shape.Keys = lookup.Integers
	case declared.Match == syntax.ByPrefix:
		shape.Keys = lookup.Prefixes
	}
	for _, column := range declared.Columns {
		shape.Columns = append(shape.Columns, column.Name)
	}
	return file.Table(shape)
}

// expiryReader reads the cells of a column of times, as a field with its hint is read.
type expiryReader struct {
	hint timestamp.Hint
	zone human.Zone
}

func (r *expiryReader) read(cell []byte) (millis int64, err error) {
	millis, form, ok := r.hint.Parse(cell)
	if ok {
		millis, err = r.hint.Place(millis, form, &r.zone)
	} else {
		millis, err = r.number(cell)
	}
	setting := "unit: s"
	switch {
	case err == nil:
		return millis, nil
	case errors.Is(err, timestamp.ErrNoZone):
		setting = "zone: UTC"
	case errors.Is(err, timestamp.ErrMaybeFiner):
		setting = "unit: us"
	case errors.Is(err, errMaybeDate):
		setting = `format: "%Y%m%d"`
	case errors.Is(err, errMaybeDays):
		return 0, fmt.Errorf("%w; save the column as dates such as 2026-01-31, leaving it empty where an entry never expires, or if milliseconds are meant write expires: {column: ..., unit: ms}", err)
	case errors.Is(err, timestamp.ErrNoTime):
		setting = `format: "%d/%m/%Y"`
	}
	return 0, fmt.Errorf("%w; say how to read the column, as in expires: {column: ..., %s}", err, setting)
}

var (
	errMaybeDate = errors.New("may be a date, or milliseconds in 1970")
	errMaybeDays = errors.New("may be a spreadsheet's count of days, or milliseconds in 1970")
)

// year2000 is in epoch milliseconds. An expiry before it is more likely a number in another unit.
const year2000 = 946_684_800_000

func (r *expiryReader) number(cell []byte) (int64, error) {
	n, ok := bind.ParseNumber(cell)
	if !ok || r.hint.Format != (timestamp.Format{}) {
		return 0, timestamp.ErrNoTime
	}
	if r.hint.Unit != timestamp.NoUnit || n.Float64() >= year2000 {
		return r.hint.Epoch(n)
	}
	if day, err := time.Parse("20060102", string(cell)); err == nil && day.Year() >= 1970 {
		return 0, errMaybeDate
	}
	if n.Float64() < timestamp.FirstSeconds {
		return 0, errMaybeDays
	}
	return 0, timestamp.ErrMaybeSeconds
}

// lookupBytes returns the most that reading a lookup takes for a while, and the most that a set
// keeps. A table pays for what it keeps as it learns its size.
func lookupBytes(declared *syntax.Lookup, file lookup.File) (reading, kept int) {
	src, longest := file.Data, 0
	// A line that is longer than a step is met by one.
	const step = 4096
	for rest := src; len(rest) > step; {
		end := bytes.IndexAny(rest[step:], "\r\n")
		if end < 0 {
			end = len(rest) - step
		}
		longest, rest = max(longest, end), rest[step+end:]
	}
	// Each byte of a line may start a cell.
	reading = len(src) + 64*min(longest+step, len(src))
	if file.IsCopied() {
		reading += len(src)
	}
	if declared.IsTable() {
		return reading, 0
	}
	lines := 1 + max(bytes.Count(src, []byte("\n")), bytes.Count(src, []byte("\r")))
	switch declared.Kind {
	case syntax.StringSet:
		return reading + len(src) + 32*lines, len(src) + 24*lines
	case syntax.IntSet:
		return reading + 24*lines, 20 * lines
	}
	return reading + 96*lines, 32 * lines
}
