package csv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// wants is the set of views of a path.
type wants uint8

const (
	wantText wants = 1 << iota
	wantNumber
	wantTime
	// wantDayNumber says that a number may be a spreadsheet's count of days.
	wantDayNumber
	wantBool
	wantList
	wantPresence
)

func wantsOf(view arrow.DataType) wants {
	switch id := view.ID(); {
	case id == arrow.NULL:
		return wantPresence
	case id == arrow.BOOL:
		return wantBool
	case id == arrow.TIMESTAMP:
		return wantTime | wantDayNumber
	case id == arrow.DATE64:
		return wantTime
	case arrow.IsFloating(id) || arrow.IsInteger(id):
		return wantNumber
	}
	list, ok := view.(arrow.ListLikeType)
	if !ok {
		return wantText
	}
	// A single value may stand for a list of one, so the element's views count too.
	w := wantList
	for _, field := range column.ElementViews(list) {
		if field.Name == "" {
			w |= wantsOf(field.Type) &^ wantText
		}
	}
	return w
}

// target is a path that has views.
type target struct {
	path  string
	wants wants
	// text takes the characters and typed the value. Either may be nil.
	text, typed *column.Column
}

// source is where a path is in a table: a column, or else the columns below it.
type source struct {
	// index is -1 when no column has the name.
	index   int
	members []member
}

// member is a column as the member of an object.
type member struct {
	index int
	// key is JSON, with its colon.
	key []byte
}

type boundTarget struct {
	target
	source
}

// binding joins a request to a table.
type binding struct {
	table   *table
	folded  []string
	targets []boundTarget
	kept    []source
	all     []member
	// read are the columns that are decoded or printed.
	read []int
}

func newMember(index int, name string) member {
	return member{index, append(jsontext.AppendString(nil, name), ':')}
}

func bind(t *table, targets []target, keep []string, keepAll bool) (*binding, error) {
	b := &binding{table: t}
	taken := map[string]bool{}
	for i, name := range t.names {
		b.folded = append(b.folded, fold(name))
		if name == "" {
			name = "column"
		}
		for first := t.names[i] == ""; first || taken[name]; first = false {
			name += "_" + strconv.Itoa(i+1)
		}
		if keepAll && !isText(name) {
			return nil, fmt.Errorf("line %d: the name of column %d %s", t.line, i+1, t.spelling.Text(charset.Invalid))
		}
		taken[name] = true
		b.all = append(b.all, newMember(i, name))
	}
	if keepAll {
		b.noteRead(source{index: -1, members: b.all})
	}
	for _, to := range targets {
		from, err := b.find(to.path)
		if err != nil {
			return nil, err
		}
		b.noteRead(from)
		if from.index >= 0 || from.members != nil {
			b.targets = append(b.targets, boundTarget{to, from})
		}
	}
	for _, path := range keep {
		from, err := b.find(path)
		if err != nil {
			return nil, err
		}
		b.noteRead(from)
		b.kept = append(b.kept, from)
	}
	slices.Sort(b.read)
	b.read = slices.Compact(b.read)
	if t.guessed && len(b.targets) == 0 {
		return b, doubtHeader(t, targets)
	}
	return b, nil
}

func (b *binding) noteRead(from source) {
	if from.index >= 0 {
		b.read = append(b.read, from.index)
	}
	for _, m := range from.members {
		b.read = append(b.read, m.index)
	}
}

// isText is false for a name with bytes that are invalid, or that a converter has replaced.
func isText(name string) bool { return !strings.ContainsRune(name, utf8.RuneError) }

// mayBeGarbled reports whether name could be path, if it were read in the right encoding.
func mayBeGarbled(name, path string) bool {
	if isText(name) {
		return false
	}
	return utf8.RuneCountInString(path) != len(path) || fold(strings.ToValidUTF8(name, " ")) == fold(path)
}

// find prefers a column of exactly the path's name to one that is spelled like it.
func (b *binding) find(path string) (source, error) {
	names := b.table.names
	among, name := names, path
	if !slices.Contains(names, path) {
		among, name = b.folded, fold(path)
	}
	from := source{index: slices.Index(among, name)}
	if from.index < 0 {
		for i, name := range names {
			if mayBeGarbled(name, path) {
				return from, fmt.Errorf("line %d: the name of column %d, which may be the field %s, %s", b.table.line, i+1, human.Quote(path), b.table.spelling.Text(charset.Invalid))
			}
			if len(name) > len(path) && name[len(path)] == '.' && strings.EqualFold(name[:len(path)], path) {
				from.members = append(from.members, newMember(i, name[len(path)+1:]))
			}
		}
	} else if n := slices.Index(among[from.index+1:], name); n >= 0 {
		first, second := from.index, from.index+1+n
		return from, fmt.Errorf(b.table.spelling.Text("line %d: the field %s could be column %d, %s, or column %d, %s; rename one, or give {csv_header_row} with {csv_columns}"),
			max(b.table.line, 1), human.Quote(path), first+1, human.Quote(names[first]), second+1, human.Quote(names[second]))
	}
	return from, nil
}

// doubtHeader looks for signs that a header that names no field is none.
func doubtHeader(t *table, targets []target) error {
	paths := map[string]bool{}
	for _, to := range targets {
		paths[fold(to.path)] = true
	}
	for _, r := range t.sample {
		if i := slices.IndexFunc(r.cells, func(cell string) bool { return paths[fold(cell)] }); i >= 0 {
			return fmt.Errorf(t.spelling.Text("line %d looks like the header, but line %d names the field %s; give the header's line with {csv_header_row}"), t.line, r.line, human.Quote(r.cells[i]))
		}
	}
	if t.numeric {
		return fmt.Errorf(t.spelling.Text("line %d holds values where a header is expected; name the columns with {csv_columns}, or the header's line with {csv_header_row}"), t.line)
	}
	if words := strings.Fields(strings.Map(spaceForSeparator, t.text)); len(t.names) == 1 && len(words) > 1 &&
		slices.ContainsFunc(words, func(word string) bool { return paths[fold(word)] }) {
		return fmt.Errorf(t.spelling.Text("line %d: the header %s reads as one column; give its separator with {csv_separator}"), t.line, human.Quote(t.text))
	}
	return nil
}

func spaceForSeparator(r rune) rune {
	if strings.ContainsRune(usualSeparators+`:~^"`+"\x01\x1f", r) {
		return ' '
	}
	return r
}
