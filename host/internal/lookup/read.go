package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var reformatted = regexp.MustCompile(`^(\d\.\d+E\+\d+|\d{6,}\.0)$`)

// ReadStrings reads a lookup file of text, from its column "value" or else its first.
// With any problem the set is nil. Any text can be an entry, so signs of a damaged file are only doubts.
func ReadStrings(src []byte) (set *Strings, doubts, problems []Problem) {
	data, offsets := make([]byte, 0, len(src)), make([]int, 1, 1+likelyEntries(src))
	unnamed := func(header []byte) bool {
		doubts = append(doubts, Problem{1, fmt.Sprintf(`no column is headed "value", so the first is read; its top cell, %s, is taken as the header and is no entry`, quote(header))})
		return false
	}
	mangled := false
	problems = readColumn(src, "value", unnamed, func(cell []byte) error {
		if !mangled && len(cell) > 2 && bytes.IndexByte(cell, '.') > 0 && reformatted.Match(cell) {
			mangled = true
			doubts = append(doubts, Problem{0, fmt.Sprintf("%s looks like digits that a spreadsheet rewrote as a number; it matches only that very text", quote(cell))})
		}
		data = append(data, cell...)
		offsets = append(offsets, len(data))
		return nil
	})
	if problems != nil {
		return nil, nil, problems
	}
	if len(data) < cap(data)/2 {
		data = append([]byte(nil), data...) // The rest was room for other columns.
	}
	return indexStrings(data, offsets), doubts, nil
}

// ReadInts reads a lookup file of integers, from its column "value" or else its first.
// With any problem the set is nil.
func ReadInts(src []byte) (*Ints, []Problem) {
	values, problems := readParsed(src, "value", parseInt)
	if problems != nil {
		return nil, problems
	}
	return NewInts(values), nil
}

// ReadNetworks reads a lookup file of networks and single addresses, from its column "cidr" or else
// its first. With any problem the set is nil.
func ReadNetworks(src []byte, v4Only bool) (*Networks, []Problem) {
	prefixes, problems := readParsed(src, "cidr", func(cell []byte) (netip.Prefix, error) {
		p, err := parseNetwork(cell)
		if err == nil && v4Only && !canonical(p).Addr().Is4() {
			err = fmt.Errorf("%s is IPv6, but the lookup's type is ipv4_cidr_set; make it cidr_set, which holds both versions", quote(cell))
		}
		return p, err
	})
	if problems != nil {
		return nil, problems
	}
	return NewNetworks(prefixes), nil
}

// readParsed reads a column whose entries can be told from a header, for which parse gives the zero
// value and an error.
func readParsed[T comparable](src []byte, column string, parse func([]byte) (T, error)) ([]T, []Problem) {
	values := make([]T, 0, likelyEntries(src))
	isEntry := func(cell []byte) bool {
		var zero T
		v, err := parse(cell)
		return err == nil || v != zero
	}
	problems := readColumn(src, column, isEntry, func(cell []byte) error {
		v, err := parse(cell)
		values = append(values, v)
		return err
	})
	return values, problems
}

func parseInt(cell []byte) (int64, error) {
	v, err := strconv.ParseInt(string(cell), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return v, fmt.Errorf("%s does not fit a 64-bit integer; make the lookup a string_set", quote(cell))
	case err != nil:
		return 0, fmt.Errorf("%s is not a whole number; write only digits and a sign, or make the lookup a string_set", quote(cell))
	}
	return v, nil
}

func parseNetwork(cell []byte) (netip.Prefix, error) {
	text := string(cell)
	if strings.Contains(text, "/") {
		if p, err := netip.ParsePrefix(text); err == nil {
			return p, nil
		}
	} else if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	return netip.Prefix{}, fmt.Errorf("%s is not a network; write one like 192.0.2.0/24, or a single address, without leading zeros", quote(cell))
}
