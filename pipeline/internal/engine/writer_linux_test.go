package engine

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// halfWrite leaves the lookup valid, cut short and open.
func halfWrite(s *site) *os.File {
	file, err := os.Create(s.path("list.csv"))
	must(s.t, err)
	s.t.Cleanup(func() { file.Close() })
	_, err = file.WriteString("value\na\nb\n")
	must(s.t, err)
	return file
}

func TestStalledWriterHoldsBackTheReload(t *testing.T) {
	t.Parallel()
	for _, watch := range []bool{true, false} {
		s := newSite(t).start(Options{Watch: watch}, quick)
		file := halfWrite(s)
		if !watch {
			s.Reload()
		}
		s.await(1, "being written")
		s.expect("1", 1, 0, 0)
		_, err := file.WriteString("c\n")
		must(t, err)
		must(t, file.Close())
		s.expect("1", 3, 1, 0)
	}
}

func TestStalledWriterDoesNotHoldBackRulesThatDropItsFile(t *testing.T) {
	t.Parallel()
	s := newSite(t).start(Options{Watch: true}, quick)
	halfWrite(s)
	s.await(1, "being written")
	s.put("other.csv", "value\na\nb\nc\nd\n")
	s.put("rules.yaml", ruleFile("2", "other.csv"))
	s.expect("2", 4, 1, 0)
}

func TestStartGivesUpOnAStalledWriter(t *testing.T) {
	t.Parallel()
	s, hasty := newSite(t), quick
	hasty.patience = 50 * time.Millisecond
	halfWrite(s)
	_, err := start(t.Context(), Options{Path: s.path("rules.yaml")}, hasty)
	if err == nil || !strings.Contains(err.Error(), "list.csv is still being written") {
		t.Errorf("got %v", err)
	}
}

func TestPipeIsReadOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	_, err = w.WriteString("value\na\nb\n")
	must(t, err)
	must(t, w.Close())
	s.put("rules.yaml", ruleFile("1", fmt.Sprint("/dev/fd/", r.Fd())))
	s.start(Options{Watch: true}, quick).Reload()
	s.expect("1", 2, 0, 1)
	s.await(1, "cannot be read again")
}
