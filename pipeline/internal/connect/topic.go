package connect

import (
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

// Matches reports whether a topic fits a filter, in which + stands for one level
// and a last # for any number of them, even none.
func Matches(filter, topic string) bool {
	more := true
	for want := range strings.SplitSeq(filter, "/") {
		if want == "#" {
			return true
		}
		if !more {
			return false
		}
		var level string
		level, topic, more = strings.Cut(topic, "/")
		if want != "+" && want != level {
			return false
		}
	}
	return !more
}

// CheckWildcards checks where + and # stand in a source's filter, or refuses them in a sink's topic.
func CheckWildcards(topic string, isFilter bool) error {
	levels := strings.Split(topic, "/")
	for i, level := range levels {
		switch {
		case !strings.ContainsAny(level, "+#"):
		case !isFilter:
			return apierror.Errorf(apierror.Invalid, "topic %q: a sink's topic cannot hold + or #", topic)
		case level != "+" && (level != "#" || i < len(levels)-1):
			return apierror.Errorf(apierror.Invalid, "topic %q: + and # must each be a whole level, and # the last", topic)
		}
	}
	return nil
}
