// Guest is a plugin for tests. It uses all of the Go SDK, and misbehaves on request.
package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	sluice "github.com/sluice-rules/sluice/guest-sdk/go"
)

var (
	brands []string
	hoard  [][]byte
	seen   = map[string]bool{}
	email  = regexp.MustCompile(`(?i)([a-z0-9._%+-]{1,64})@([a-z0-9-]+\.)+(com|org|net)\b`)
)

func init() {
	sluice.Configure(func(config struct{ Brands []string }) error {
		brands = config.Brands
		return nil
	})
	sluice.Func1("act", act)
	sluice.Predicate1("is_email", email.MatchString)
	sluice.Number1("brand_distance", brandDistance)
	sluice.Predicate1("seen", func(s string) bool {
		defer func() { seen[s] = true }()
		return seen[s]
	})
	sluice.Number4("scalars", func(b bool, i int64, f float64, t time.Time) float64 {
		if b {
			f = -f
		}
		return float64(i+t.UnixMilli()) + f
	})
	sluice.Number3("optionals", func(s sluice.Optional[string], i sluice.Optional[int64], b []byte) float64 {
		n := int64(len(s.Value)) + i.Value + int64(strings.Count(string(b), "a"))
		if !s.Valid {
			n += 1000
		}
		return float64(n)
	})
	sluice.Number2("lists", func(words []sluice.Optional[string], numbers []int64) float64 {
		var n int64
		for i, word := range words {
			n += int64((i + 1) * strings.Count(word.Value, "a"))
			if !word.Valid {
				n += 1000
			}
		}
		for _, number := range numbers {
			n += number
		}
		return float64(n)
	})
}

func main() {}

// act does what it is told, and otherwise reports whether the text starts with y.
func act(what string) (bool, error) {
	switch what {
	case "spin":
		for n := 0; n >= 0; n = (n + 1) & 0xff {
			hoard = nil
		}
	case "recurse":
		return descend(0) > 0, nil
	case "fill":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "panic":
		panic("no \x1b[31mluck")
	case "odd panic":
		panic(42)
	case "error":
		return false, errors.New("the card is cursed")
	case "unknown":
		return false, sluice.ErrUnknown
	case "exit":
		os.Exit(3)
	case "sleep":
		time.Sleep(time.Hour)
	case "read":
		_, err := os.ReadFile("go.mod")
		return err == nil || len(os.Environ()) > 0, nil
	case "log":
		sluice.Log(sluice.Warn, "from Log")
		os.Stdout.WriteString("from stdout\n")
	}
	return strings.HasPrefix(what, "y"), nil
}

func descend(n int) int {
	if n < 0 {
		return 0
	}
	return descend(n+1) + descend(n+2)
}

// brandDistance returns the least edit distance from s to a brand.
func brandDistance(s string) float64 {
	best := len(s)
	for _, brand := range brands {
		row := make([]int, len(brand)+1)
		for j := range row {
			row[j] = j
		}
		for i := range len(s) {
			diagonal := row[0]
			row[0] = i + 1
			for j := range len(brand) {
				if s[i] != brand[j] {
					diagonal++
				}
				diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
			}
		}
		best = min(best, row[len(brand)])
	}
	return float64(best)
}
