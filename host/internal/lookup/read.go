package lookup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/budget"
)

// Problem is a reason why a lookup file cannot be used, or a doubt about it.
type Problem struct {
	Line    int // from 1
	Message string
}

// maxProblems is where reading gives up.
const maxProblems = 20

// File is a lookup file: a table as a spreadsheet saves it, or a plain list.
type File struct {
	Data []byte
	// Column names the column of the entries. Without it, that is the one named for
	// the kind of set, or else the first.
	Column string
	// Encoding is nil for UTF-8. A byte order mark outranks it.
	Encoding encoding.Encoding
	// Account pays for IPv6 networks, which the size of the file does not tell.
	Account *budget.Account
}

const invalid = "is not valid in the file's encoding, which is UTF-8 unless a byte order mark or the lookup's encoding names another, such as windows-1252 or utf-16le"

// open finds the entries of the file. The usual name of their column is given.
func (f File) open(usual string, anyText bool) (layout, []Problem) {
	// A decoder leaves U+FFFD in place of what is invalid, and so cannot fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(cmp.Or(f.Encoding, encoding.Nop).NewDecoder()), f.Data)
	if bytes.IndexByte(text, 0) >= 0 {
		return layout{}, []Problem{{1, "the text " + invalid}}
	}
	if len(trim(text)) == 0 {
		return layout{}, []Problem{{1, fmt.Sprintf("the file is empty; for a set with no entries, write the line %q", usual)}}
	}
	l, err := findLayout(rows{text: withLF(text), anyText: anyText}, cmp.Or(f.Column, usual), f.Column != "")
	if err != nil && slices.ContainsFunc(l.top.cells, isInvalid) {
		err = errors.New("the header " + invalid)
	}
	if err != nil {
		return l, []Problem{{max(l.top.line, 1), err.Error()}}
	}
	return l, nil
}

// withLF makes each line of text end with LF, in place.
func withLF(text []byte) []byte {
	out := text[:0]
	for {
		line, rest, found := bytes.Cut(text, []byte{'\r'})
		out = append(out, line...)
		if !found {
			return out
		}
		out, text = append(out, '\n'), bytes.TrimPrefix(rest, []byte{'\n'})
	}
}

func isInvalid(c cell) bool { return bytes.ContainsRune(c.text, utf8.RuneError) }

// likelyEntries is the room to start with.
func (l *layout) likelyEntries() int { return min(bytes.Count(l.text, []byte("\n")), 1<<20) }

// each passes add every row that has an entry, and the entry mended.
func (l layout) each(add func(r *row, entry []byte) error) (problems []Problem) {
	width := len(l.top.cells)
	for r := new(row); len(problems) < maxProblems && l.next(r); {
		if l.hasHeader && (r.line <= l.top.line || l.repeatsHeader(r)) {
			continue
		}
		err := r.err
		switch {
		case err != nil:
		case len(r.cells) > width && (l.hasHeader || l.anyText) && slices.ContainsFunc(r.cells[width:], filled):
			err = fmt.Errorf("the line has %d cells and the top row has %d; put a value that holds %q in double quotes, or name every column", len(r.cells), width, l.separator)
		case l.column >= len(r.cells) || !filled(r.cells[l.column]):
		case !l.anyText && r.line < l.top.line && !bytes.ContainsAny(r.cells[l.column].text, "0123456789:"):
			// This is a title above a list with no header.
		case isInvalid(r.cells[l.column]):
			err = errors.New("the entry " + invalid)
		case !r.cells[l.column].quoted && IsRounded(r.cells[l.column].text):
			err = fmt.Errorf("%s is a long number that a spreadsheet has rounded; export the column as text, or put the entry in double quotes if it is meant", human.Quote(r.cells[l.column].text))
		default:
			err = add(r, mend(r.cells[l.column].text))
		}
		if err != nil {
			problems = append(problems, Problem{r.line, err.Error()})
		}
	}
	return problems
}

// repeatsHeader finds the header of a second file that was appended. In a single
// column of text, an entry may well equal the name.
func (l *layout) repeatsHeader(r *row) bool {
	return (len(l.top.cells) > 1 || !l.anyText) && slices.EqualFunc(r.cells, l.top.cells, func(a, b cell) bool { return bytes.EqualFold(a.text, b.text) })
}

// roundedDigits is the length from which a spreadsheet shows a number with an exponent.
const roundedDigits = 12

var scientific = regexp.MustCompile(`^-?\d([.,]\d+)?[Ee]\+\d\d$`)

// IsRounded reports whether text is a long number as a spreadsheet saves it, without its last digits.
func IsRounded(text []byte) bool {
	return len(text) > 4 && text[len(text)-3] == '+' && scientific.Match(text)
}

// Strings reads a set of text, whose usual column is "value". With any problem the
// set is nil. Any text can be an entry, so what had to be judged is among the doubts.
func (f File) Strings() (set *Strings, doubts, problems []Problem) {
	l, problems := f.open("value", true)
	if problems != nil {
		return nil, nil, problems
	}
	if !l.named && l.top.line > 0 {
		taken := `an entry; if it is the header, give it as the lookup's column`
		if l.hasHeader {
			taken = `the header; if it is an entry, add the line "value" above it`
		}
		doubts = append(doubts, Problem{l.top.line, fmt.Sprintf(`no column is headed "value", so the first is read, and %s is taken as %s`, human.Quote(l.top.cells[0].text), taken)})
	}
	data, offsets := make([]byte, 0, len(l.text)), make([]int, 1, 1+l.likelyEntries())
	commented, annotated, long := false, false, false
	problems = l.each(func(r *row, entry []byte) error {
		if r.commented && !commented && !isIdentifier(entry) {
			commented = true
			doubts = append(doubts, Problem{r.line, fmt.Sprintf("the entry is %s, and what follows # is a comment; put an entry that holds # in double quotes", human.Quote(entry))})
		}
		if !annotated && bytes.ContainsAny(entry, " #") && !r.cells[l.column].quoted && otherComment.Match(entry) {
			annotated = true
			doubts = append(doubts, Problem{r.line, fmt.Sprintf(`all of %s is the entry; start a comment with " # ", or put the entry in double quotes if it is meant`, human.Quote(entry))})
		}
		long = long || (len(entry) >= roundedDigits && len(bytes.TrimLeft(entry[1:], "0123456789")) == 0)
		data = append(data, entry...)
		offsets = append(offsets, len(data))
		if !norm.NFC.IsNormal(entry) {
			// Some programs save an accent apart from its letter, which events seldom do.
			data = append(data, norm.NFC.Bytes(entry)...)
			offsets = append(offsets, len(data))
		}
		return nil
	})
	if problems != nil {
		return nil, nil, problems
	}
	if len(data) < cap(data)/2 {
		data = append([]byte(nil), data...) // The rest was room for other columns.
	}
	set = indexStrings(data, offsets)
	set.mends, set.HasLongNumbers = true, long
	return set, doubts, nil
}

// Ints reads a set of integers, whose usual column is "value". With any problem the set is nil.
func (f File) Ints() (*Ints, []Problem) {
	values, problems := readParsed(f, "value", parseInt)
	if problems != nil {
		return nil, problems
	}
	return NewInts(values), nil
}

// Networks reads a set of networks and single addresses, whose usual column is "cidr".
// With any problem the set is nil.
func (f File) Networks(v4Only bool) (*Networks, []Problem) {
	prefixes, problems := readParsed(f, "cidr", func(cell []byte) (netip.Prefix, error) {
		p, err := parseNetwork(cell)
		if err == nil && v4Only && !canonical(p).Addr().Is4() {
			err = fmt.Errorf("%s is IPv6, but the lookup's type is ipv4_cidr_set; make it cidr_set, which holds both versions", human.Quote(cell))
		}
		return p, err
	})
	if problems != nil {
		return nil, problems
	}
	v6 := 0
	for _, p := range prefixes {
		if p.Addr().Is6() {
			v6++
		}
	}
	// One may need several nodes of a trie.
	f.Account.Charge(768*v6, "the IPv6 networks of a lookup")
	return NewNetworks(prefixes), nil
}

// readParsed reads entries that can be told from other text, and so need no header.
func readParsed[T any](f File, usual string, parse func([]byte) (T, error)) ([]T, []Problem) {
	l, problems := f.open(usual, false)
	if problems != nil {
		return nil, problems
	}
	values := make([]T, 0, l.likelyEntries())
	problems = l.each(func(r *row, entry []byte) error {
		// With no header, 1,000 or a range of two addresses must not pass for an entry and a note.
		if !l.hasHeader && len(r.cells) > 1 {
			if _, err := parse(mend(r.cells[1].text)); err == nil {
				return fmt.Errorf("the line has more than one entry; write one on each line, or add a header that names the column %q", usual)
			}
		}
		v, err := parse(entry)
		values = append(values, v)
		return err
	})
	return values, problems
}

func parseInt(cell []byte) (int64, error) {
	v, err := strconv.ParseInt(string(cell), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return v, fmt.Errorf("%s does not fit a 64-bit integer; make the lookup a string_set", human.Quote(cell))
	case err != nil:
		return 0, fmt.Errorf("%s is not a whole number; write only digits and a sign, or make the lookup a string_set", human.Quote(cell))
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
	return netip.Prefix{}, fmt.Errorf("%s is not a network; write one like 192.0.2.0/24, or a single address, without leading zeros", human.Quote(cell))
}
