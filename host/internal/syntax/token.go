package syntax

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/human"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken
	symbolToken // punctuation, or a keyword in upper case
)

type token struct {
	Pos
	kind tokenKind
	// text has no quotes or escapes.
	text string
	// spelling is the token as it is written.
	spelling string
	// head is the length of a name's first part.
	head int
}

// isWord reports whether t is a bare name that spells a word of the grammar.
func (t token) isWord(word string) bool {
	return t.kind == nameToken && strings.EqualFold(t.spelling, word)
}

var keywords = []string{"AND", "OR", "NOT", "IN", "BETWEEN", "LIKE", "ILIKE", "IS", "NULL", "TRUE", "FALSE"}

// scanner splits a SQL condition into tokens, one at a time.
type scanner struct {
	*parser
	cursor *cursor
	text   string
	offset int
	token  token
	// failed is set by the first syntax error, after which there are no tokens.
	failed bool
}

func (s *scanner) fail(pos Pos, message, suggestion string) {
	if !s.failed {
		s.report(pos, "SQL: "+message, suggestion)
	}
	s.stop()
}

func (s *scanner) stop() { s.failed, s.token = true, token{Pos: s.token.Pos} }

// next returns the current token and moves to the one after it.
func (s *scanner) next() token {
	current := s.token
	if s.failed {
		return current
	}
	s.account.Charge(valueBytes, "the SQL conditions")
	s.size++
	s.span(unicode.IsSpace)
	start, rest := s.offset, s.text[s.offset:]
	s.token = token{Pos: s.cursor.seek(start)}
	r, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
	case r == '\'' || r == '"':
		s.token.kind, s.token.text = stringToken, s.quoted()
	case isDigit(rest[0]) || r == '.' && len(rest) > 1 && isDigit(rest[1]):
		s.number()
	case r == '`' || r == '_' || unicode.IsLetter(r):
		s.dottedName()
	default:
		s.symbol(rest)
	}
	s.token.spelling = s.text[start:s.offset]
	if s.failed {
		s.stop()
	}
	return current
}

func (s *scanner) span(while func(rune) bool) string {
	rest := s.text[s.offset:]
	n := len(rest) - len(strings.TrimLeftFunc(rest, while))
	s.offset += n
	return rest[:n]
}

func (s *scanner) skip(prefix string) bool {
	found := strings.HasPrefix(s.text[s.offset:], prefix)
	if found {
		s.offset += len(prefix)
	}
	return found
}

// quoted reads up to the closing quote. A doubled quote stands for one.
func (s *scanner) quoted() string {
	mark := s.text[s.offset : s.offset+1]
	var text strings.Builder
	for s.offset++; ; text.WriteString(mark) {
		text.WriteString(s.span(func(r rune) bool { return r != rune(mark[0]) }))
		if !s.skip(mark) {
			s.fail(s.token.Pos, "this "+mark+" is never closed", "")
			return ""
		}
		if !s.skip(mark) {
			return text.String()
		}
	}
}

func isNamePart(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// number takes any letters that follow too, so that 10px is one bad number.
func (s *scanner) number() {
	start := s.offset
	digits := s.span(func(r rune) bool { return r == '.' || isNamePart(r) })
	if digits[len(digits)-1]|0x20 == 'e' && (s.skip("+") || s.skip("-")) {
		s.span(isNamePart)
	}
	s.token.kind, s.token.text = numberToken, s.text[start:s.offset]
	if _, ok := parseNumber(s.token.text); !ok {
		s.fail(s.token.Pos, quote(s.token.text)+" is not a number", "")
	}
}

func (s *scanner) dottedName() {
	start := s.offset
	var parts []string
	var head int
	for more := true; more; more = s.skip(".") {
		part := s.span(isNamePart)
		if part == "" && strings.HasPrefix(s.text[s.offset:], "`") {
			part = s.quoted()
		}
		if part == "" {
			s.fail(s.token.Pos, "a part of this name is empty", "")
			return
		}
		if parts == nil {
			head = len(part)
		}
		if parts == nil && s.isTable(part) && strings.HasPrefix(s.text[s.offset:], "[") {
			parts = append(parts, part)
			break
		}
		parts = append(parts, part+s.brackets())
	}
	s.token.kind, s.token.text, s.token.head = nameToken, strings.Join(parts, "."), head
	for _, keyword := range keywords {
		if len(keyword) == s.offset-start && strings.EqualFold(keyword, s.text[start:s.offset]) {
			s.token.kind, s.token.text = symbolToken, keyword
		}
	}
}

// brackets reads what indexes a part of a name, such as [0] or [].
func (s *scanner) brackets() string {
	start := s.offset
	for !s.failed && s.skip("[") {
		s.span(func(r rune) bool { return r >= '0' && r <= '9' })
		if !s.skip("]") {
			s.fail(s.token.Pos, "brackets after a name hold an index from 0, or nothing for any element; only a lookup of type table takes a key", "")
		}
	}
	return s.text[start:s.offset]
}

func (s *scanner) symbol(rest string) {
	// To read -- as two signs would silently turn a comment into arithmetic.
	if s.skip("--") || s.skip("/*") {
		s.fail(s.token.Pos, "comments are not supported", "")
		return
	}
	for _, symbol := range [...]string{"->", "<=", ">=", "<>", "!=", "==", "<", ">", "=", "+", "-", "*", "/", "%", "||", "(", ")", ",", "[", "]", "."} {
		if s.skip(symbol) {
			s.token.kind, s.token.text = symbolToken, symbol
			return
		}
	}
	r, _ := utf8.DecodeRuneInString(rest)
	s.fail(s.token.Pos, "unexpected character "+quote(string(r)), map[rune]string{'&': "AND", '|': "OR", '!': "NOT"}[r])
}

func (s *scanner) is(symbol string) bool {
	return s.token.kind == symbolToken && s.token.text == symbol
}

func (s *scanner) accept(symbol string) bool {
	found := s.is(symbol)
	if found {
		s.next()
	}
	return found
}

func (s *scanner) expect(symbol string) {
	if !s.accept(symbol) {
		s.unexpected(symbol)
	}
}

func (s *scanner) acceptWord(word string) bool {
	found := s.token.isWord(word)
	if found {
		s.next()
	}
	return found
}

func (s *scanner) expectWord(word string) {
	if !s.acceptWord(word) {
		s.unexpected(word)
	}
}

func (s *scanner) unexpected(want string) {
	found, suggestion := quote(s.token.spelling), ""
	switch s.token.kind {
	case endToken:
		found = "the end"
	case nameToken:
		suggestion = human.Nearest(s.token.text, slices.Concat(keywords, []string{"WHEN", "THEN", "ELSE", "END"}))
	}
	s.fail(s.token.Pos, "expected "+want+", found "+found, suggestion)
}

func isDigit(c byte) bool { return c-'0' <= 9 }
