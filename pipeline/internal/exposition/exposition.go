// Package exposition holds the conventions of Sluice's Prometheus metrics: their
// prefix, their kinds and the quoting of their labels.
package exposition

import (
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Options are those of [Handler].
type Options struct {
	// Process adds the metrics of the Go runtime and of the process.
	Process bool
	// MaxScrapes bounds the requests under way; 0 is no limit.
	MaxScrapes int
}

// Handler calls collect at each request, so that the hot path knows nothing of Prometheus.
func Handler(collect func(chan<- prometheus.Metric), o Options) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(collect))
	if o.Process {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: o.MaxScrapes})
}

type collector func(chan<- prometheus.Metric)

// Describe sends nothing, which makes the collector an unchecked one.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// Family sends one sample of a metric, with a value for each of its labels.
type Family func(value float64, labels ...string)

// NewFamily declares a counter if the name ends in _total, and otherwise a gauge.
func NewFamily(out chan<- prometheus.Metric, name, help string, labels ...string) Family {
	desc, kind := prometheus.NewDesc("sluice_"+name, help, labels, nil), prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return func(value float64, labels ...string) {
		quoted := make([]string, len(labels))
		for i, label := range labels {
			quoted[i] = printable(label)
		}
		out <- prometheus.MustNewConstMetric(desc, kind, value, quoted...)
	}
}

// printable quotes text that Prometheus would refuse or a terminal would obey.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// Bit is the value of a gauge that says yes or no.
func Bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
