package syntax

import (
	"errors"
	"fmt"
	"regexp"
	resyntax "regexp/syntax"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// Compiling one pattern cannot be interrupted, so these keep it under a second.
const (
	maxPattern      = 64 << 10
	maxPatternSteps = 200_000
	// Package regexp folds the case of a range one character at a time.
	maxFoldedRanges = 100
)

// maxGroups is how many capturing groups a compiled pattern keeps. A search by package regexp
// takes memory for each group in each step, whether or not it is asked where they matched.
const maxGroups = 16

var (
	foldFlag  = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\x{1fff}])`)
	// patternPart finds a quotation, an escape, a class or the start of a group.
	patternPart = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|\(\?P?<\w+>|\(\??`)
)

// regex compiles each distinct pattern once.
func (p *parser) regex(pos Pos, subject Expr, pattern string, patternPos Pos) Cond {
	re := p.patterns[pattern]
	if re == nil {
		var err error
		if re, err = p.compilePattern(pattern); err != nil {
			return p.invalid(patternPos, "%v", err)
		}
		p.patterns[pattern] = re
	}
	return &Regex{pos, p.as(subject, function.Text), re}
}

func (p *parser) compilePattern(pattern string) (*regexp.Regexp, error) {
	const what = "the regular expressions"
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("the pattern is longer than %d KiB", maxPattern>>10)
	}
	if foldFlag.MatchString(pattern) && len(wideRange.FindAllStringIndex(pattern, maxFoldedRanges+1)) > maxFoldedRanges {
		return nil, fmt.Errorf("the pattern ignores case in more than %d ranges of characters beyond ASCII", maxFoldedRanges)
	}
	// The parser copies the table of each Unicode class.
	parsing := 256*len(pattern) + 24<<10*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	p.account.Charge(parsing, what)
	defer p.account.Refund(parsing)
	tree, err := resyntax.Parse(pattern, resyntax.Perl)
	if e, ok := errors.AsType[*resyntax.Error](err); ok {
		return nil, errors.New("invalid RE2 pattern: " + e.Code.String() + " at " + quote(e.Expr))
	} else if err != nil {
		return nil, err
	}
	steps, bounds := patternSize(tree)
	if steps > maxPatternSteps {
		return nil, fmt.Errorf("the pattern has more than %d steps once its repetitions are written out; use smaller counts, or + or *", maxPatternSteps)
	}
	bytes := 1024 + 96*steps + 8*bounds
	if steps < 1000 && (strings.Contains(pattern, "^") || strings.Contains(pattern, `\A`)) {
		// A short, anchored pattern gets a second program, in which any step may list every class.
		bytes += steps * (128 + 8*bounds)
	}
	p.account.Charge(bytes, what)
	if groups := tree.MaxCap(); groups > maxGroups {
		return compileWithoutGroups(pattern, groups)
	}
	return regexp.Compile(pattern)
}

// compileWithoutGroups writes each capturing group as (?:...), which matches the same text.
func compileWithoutGroups(pattern string, groups int) (*regexp.Regexp, error) {
	replaced := 0
	re, err := regexp.Compile(patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
		if part[0] != '(' || part == "(?" {
			return part
		}
		replaced++
		return "(?:"
	}))
	// If no group is left, and no more were replaced than there were, nothing else has changed.
	if err != nil || re.NumSubexp() > 0 || replaced != groups {
		return nil, fmt.Errorf("the pattern has more than %d capturing groups; write them as (?:...)", maxGroups)
	}
	return re, nil
}

// patternSize returns about how many instructions a pattern compiles to, and how many
// bounds its classes of characters have.
func patternSize(re *resyntax.Regexp) (steps, bounds int) {
	for _, sub := range re.Sub {
		subSteps, subBounds := patternSize(sub)
		steps, bounds = steps+subSteps, bounds+subBounds
	}
	switch re.Op {
	case resyntax.OpLiteral:
		return len(re.Rune), 2
	case resyntax.OpConcat:
		return steps, bounds
	case resyntax.OpRepeat:
		return steps*max(re.Min, re.Max, 1) + max(re.Max-re.Min, 1), bounds
	}
	return steps + max(len(re.Sub), 1), bounds + len(re.Rune)
}
