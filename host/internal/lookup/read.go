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
	// Column is set if the problem is that the Header lacks it.
	Column string
	Header []string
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
	// Account pays, under Name, for tables and IPv6 networks, which the size of the file does not tell.
	Account *budget.Account
	Name    string
}

const invalid = "is not valid in the file's encoding, which is UTF-8 unless a byte order mark or the lookup's encoding names another, such as windows-1252 or utf-16le"

// IsCopied reports whether reading makes a copy of the text, to decode it or to change its line ends.
func (f File) IsCopied() bool {
	return f.Encoding != nil || len(f.Data) > 0 && f.Data[0] >= utf8.RuneSelf || bytes.IndexByte(f.Data, '\r') >= 0
}

// open finds the entries of the file. The usual name of their column is given.
func (f File) open(usual string, anyText bool) (layout, []Problem) {
	text := f.Data
	if f.IsCopied() {
		// A decoder leaves U+FFFD in place of what is invalid, and so cannot fail.
		text, _, _ = transform.Bytes(unicode.BOMOverride(cmp.Or(f.Encoding, encoding.Nop).NewDecoder()), f.Data)
		text = withLF(text)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return layout{}, []Problem{{Line: 1, Message: "the text " + invalid}}
	}
	if len(trim(text)) == 0 {
		return layout{}, []Problem{{Line: 1, Message: fmt.Sprintf("the file is empty; for a lookup with no entries, write its header, such as the line %q", usual)}}
	}
	l, err := findLayout(rows{text: text, anyText: anyText}, cmp.Or(f.Column, usual), f.Column != "")
	if err != nil && slices.ContainsFunc(l.top.cells, isInvalid) {
		err = errors.New("the header " + invalid)
	}
	if err != nil {
		return l, []Problem{{Line: max(l.top.line, 1), Message: err.Error()}}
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
			if l.keyless != nil {
				l.keyless(r.line)
			}
		case !l.anyText && r.line < l.top.line && !bytes.ContainsAny(r.cells[l.column].text, "0123456789:"):
			// This is a title above a list with no header.
		case !r.plain && isInvalid(r.cells[l.column]):
			err = errors.New("the entry " + invalid)
		case !r.cells[l.column].quoted && IsRounded(r.cells[l.column].text):
			err = fmt.Errorf("%s is a long number that a spreadsheet has rounded; export the column as text, or put the entry in double quotes if it is meant", human.Quote(r.cells[l.column].text))
		case isSound(r.cells[l.column].text):
			err = add(r, r.cells[l.column].text)
		default:
			err = add(r, mend(r.cells[l.column].text))
		}
		if err != nil {
			problems = append(problems, Problem{Line: r.line, Message: err.Error()})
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

func isLongNumber(entry []byte) bool {
	return len(entry) >= roundedDigits && !slices.ContainsFunc(entry[1:], func(c byte) bool { return !isDigit(rune(c)) })
}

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
		doubts = append(doubts, Problem{Line: l.top.line, Message: fmt.Sprintf(`no column is headed "value", so the first is read, and %s is taken as %s`, human.Quote(l.top.cells[0].text), taken)})
	}
	data, offsets := make([]byte, 0, len(l.text)), make([]int, 1, 1+l.likelyEntries())
	commented, annotated, long := false, false, false
	problems = l.each(func(r *row, entry []byte) error {
		if r.commented && !commented && !isIdentifier(entry) {
			commented = true
			doubts = append(doubts, Problem{Line: r.line, Message: fmt.Sprintf("the entry is %s, and what follows # is a comment; put an entry that holds # in double quotes", human.Quote(entry))})
		}
		if !annotated && bytes.ContainsAny(entry, " #") && !r.cells[l.column].quoted && otherComment.Match(entry) {
			annotated = true
			doubts = append(doubts, Problem{Line: r.line, Message: fmt.Sprintf(`all of %s is the entry; start a comment with " # ", or put the entry in double quotes if it is meant`, human.Quote(entry))})
		}
		long = long || isLongNumber(entry)
		data = append(data, entry...)
		offsets = append(offsets, len(data))
		if !r.plain && !norm.NFC.IsNormal(entry) {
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
	prefixes, problems := readParsed(f, "cidr", func(cell []byte) (netip.Prefix, error) { return parseNetwork(cell, v4Only) })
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

// parseNetwork reads a network or a single address.
func parseNetwork(cell []byte, v4Only bool) (netip.Prefix, error) {
	address, length, hasLength := bytes.Cut(cell, []byte{'/'})
	v4, ok := ParseIPv4(address)
	addr := netip.AddrFrom4([4]byte{byte(v4 >> 24), byte(v4 >> 16), byte(v4 >> 8), byte(v4)})
	if !ok {
		addr, ok = ParseIPv6(address)
		addr = netip.AddrFrom16(addr.As16()) // The length of an IPv4-mapped network counts the bits of IPv6.
	}
	bits := addr.BitLen()
	if hasLength {
		n, err := strconv.ParseUint(string(length), 10, 8)
		bits, ok = int(n), ok && err == nil && (len(length) == 1 || length[0] != '0')
	}
	if p := netip.PrefixFrom(addr, bits); ok && p.IsValid() && bytes.IndexByte(address, '%') < 0 {
		if v4Only && !canonical(p).Addr().Is4() {
			return p, fmt.Errorf("%s is IPv6, but the lookup's type is ipv4_cidr_set; make it cidr_set, which holds both versions", human.Quote(cell))
		}
		return p, nil
	}
	return netip.Prefix{}, fmt.Errorf("%s is not a network; write one like 192.0.2.0/24, or a single address, without leading zeros", human.Quote(cell))
}
