package server_test

import (
	"maps"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const manual = "../../docs/server.md"

func TestTheManualHasTheDefaultQuotas(t *testing.T) {
	s, page := start(t), readFile(t, manual)
	quotas := parse[struct{ Quotas map[string]int64 }](t, s.want(200, "PUT /v1/tenants/acme", `{}`).text).Quotas
	if len(quotas) == 0 {
		t.Fatal("a tenant has no quotas")
	}
	for name, want := range quotas {
		row := regexp.MustCompile("\\| `" + name + "` \\| ([0-9,]+) ?(MiB|GiB)? \\|").FindStringSubmatch(page)
		if row == nil {
			t.Errorf("the manual lacks the quota %s", name)
			continue
		}
		got, _ := strconv.ParseInt(strings.ReplaceAll(row[1], ",", ""), 10, 64)
		got <<= map[string]int{"MiB": 20, "GiB": 30}[row[2]]
		if got != want {
			t.Errorf("the manual says %s but the default is %d", row[0], want)
		}
	}
}

func TestTheManualAndTheServerHaveTheSameMetrics(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	const job = `{"streams":["thing"],"rules":"thing.yaml"}`
	s.want(200, "PUT "+acme+"/files/thing.yaml", countingRules(1))
	s.want(202, "PUT "+acme+"/jobs/thing", job)
	s.await(acme+"/jobs/thing", running(2))
	s.want(200, "PUT "+acme+"/files/thing.yaml", countingRules(2))
	s.want(202, "PUT "+acme+"/jobs/thing?shadow=true", job)
	s.want(200, "POST "+acme+"/streams/thing/events", strings.Repeat(`{"card":"a","ts":1700000000000}`+"\n", 2))
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Shadow != nil && len(s.Windows) > 0 && s.Counters.Matched > 0 })

	_, section, _ := strings.Cut(readFile(t, manual), "| Metric |")
	section, _, _ = strings.Cut(section, "\n\n")
	served := s.get("/metrics")
	testbed.Golden(t, "metrics.txt", testbed.MetricNames(served))
	for _, name := range regexp.MustCompile(`# TYPE (sluice_\w+)`).FindAllStringSubmatch(served, -1) {
		has(t, section, "`"+name[1]+"`")
	}
	// These appear with the first trouble of their kind, or with a plugin.
	later := regexp.MustCompile(`faults|mismatches|plugin|model|notes`)
	for _, name := range regexp.MustCompile("`(sluice_\\w+)`").FindAllStringSubmatch(section, -1) {
		if !later.MatchString(name[1]) {
			has(t, served, "# TYPE "+name[1]+" ")
		}
	}
	has(t, served, `sluice_job_window_entities{job_name="thing",rule="r1",tenant="acme",window="0"} 1`)
}

func TestTheManualPairsEachAPIKeyWithItsFlag(t *testing.T) {
	page := readFile(t, manual)
	for header, definition := range map[string]reflect.Type{
		"`format`": reflect.TypeFor[spec.Format](), "a job": reflect.TypeFor[spec.Job](), "a sink": reflect.TypeFor[connect.SinkDefinition](),
	} {
		want, got := map[string]string{}, map[string]string{}
		for _, s := range settings.Of(definition) {
			if s.APIKey != "" && len(s.Flags) > 0 {
				want["`"+s.APIKey+"`"] = "`--" + s.Flags[0] + "`"
			}
		}
		_, table, _ := strings.Cut(page, "| Key of "+header+" | Flag |")
		table, _, _ = strings.Cut(table, "\n\n")
		for _, row := range strings.Split(table, "\n")[2:] {
			cells := strings.Split(strings.ReplaceAll(row, " ", ""), "|")
			for i, key := range strings.Split(cells[1], ",") {
				got[key] = strings.Split(cells[2], ",")[i]
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("for %s the manual has\n%v, want\n%v", header, got, want)
		}
	}
}
