package match

import (
	"io"
	"math/bits"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// Regex matches the rows that re.Match does. re comes from regexp.Compile, not CompilePOSIX, whose
// syntax differs. The work of speeding it up waits for the first call, and is dropped
// if account has no room for it.
func Regex(re *regexp.Regexp, account *budget.Account) Matcher {
	return &regex{re: re, account: account}
}

type regex struct {
	re      *regexp.Regexp
	account *budget.Account

	once     sync.Once
	steps    int      // the most that package regexp takes for a byte
	required contains // text that every match holds; may be empty
	dfa      *dfa     // nil if it would be too large
}

func (m *regex) prepare() {
	tree, err := syntax.Parse(m.re.String(), syntax.Perl)
	if err != nil {
		return
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return
	}
	m.steps = len(prog.Inst)
	if d := newDFA(prog); d != nil && m.account.Try(d.bytes()) {
		m.dfa = d
	}
	// An anchored automaton turns most rows down sooner than a search of the whole row would.
	if m.dfa == nil || !m.dfa.anchored {
		m.required = contains(requiredText(tree))
	}
}

// requiredText returns the longest literal that it can show to be part of every match.
func requiredText(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpLiteral:
		// RuneError also matches invalid bytes, and is what a surrogate would be written as.
		inexact := func(r rune) bool { return r == utf8.RuneError || !utf8.ValidRune(r) }
		if re.Flags&syntax.FoldCase == 0 && !slices.ContainsFunc(re.Rune, inexact) {
			return string(re.Rune)
		}
	case syntax.OpCapture, syntax.OpPlus:
		return requiredText(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return requiredText(re.Sub[0])
		}
	case syntax.OpConcat:
		longest := ""
		for _, sub := range re.Sub {
			if text := requiredText(sub); len(text) > len(longest) {
				longest = text
			}
		}
		return longest
	}
	return ""
}

// trialRows is how many rows a short cut gets, in each call, to show that it pays.
const trialRows = 512

func (m *regex) Match(dst, need []uint64, col Column, s *Scratch) {
	m.once.Do(func() {
		m.prepare()
		s.steps += maxDFAWork
	})
	s.Spend(0)
	if m.dfa == nil {
		if s.memo == nil {
			s.memo = new(memo)
		}
		s.memo.reset()
	}
	searched, passed := 0, 0
	for w, word := range need {
		if word == 0 {
			continue
		}
		if len(m.required) > 0 && (searched < trialRows || passed < searched*3/4) {
			searched += bits.OnesCount64(word)
			word = m.required.word(word, w*64, col, s)
			passed += bits.OnesCount64(word)
		}
		if m.dfa != nil {
			dst[w] |= m.dfa.word(word, w*64, col, s)
		} else {
			dst[w] |= filter(word, w*64, func(row int) bool { return s.memo.match(m, col, row, s) })
		}
	}
}

// search asks package regexp. That can be interrupted only through a reader, which is
// slower, and so is kept for text that may take long.
func (m *regex) search(text []byte, s *Scratch) bool {
	if steps := len(text) * m.steps; steps <= 8*pauseSteps {
		s.Spend(steps)
		return m.re.Match(text)
	}
	return m.re.MatchReader(&pausingReader{text, m.steps, s})
}

// pausingReader spends steps on each rune of text.
type pausingReader struct {
	text    []byte
	steps   int
	scratch *Scratch
}

func (r *pausingReader) ReadRune() (rune, int, error) {
	if len(r.text) == 0 {
		return 0, 0, io.EOF
	}
	r.scratch.Spend(r.steps)
	c, size := utf8.DecodeRune(r.text)
	r.text = r.text[size:]
	return c, size, nil
}
