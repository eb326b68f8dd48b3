package metrics

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice-rules/sluice/pipeline"
)

const maxScrapes = 8

// Handler calls collect at each request, so that the hot path knows nothing of Prometheus.
// process adds the metrics of the Go runtime and of the process.
func Handler(in Command, process bool, collect func(Scrape)) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(func(out chan<- prometheus.Metric) {
		collect(Scrape{in: in, out: out, descs: map[string]*prometheus.Desc{}})
	}))
	if process {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes})
}

type collector func(chan<- prometheus.Metric)

// Describe sends nothing, which makes the collector an unchecked one.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// Scrape is the answer to one request, with the labels that all that is sent through it has.
type Scrape struct {
	in             Command
	out            chan<- prometheus.Metric
	descs          map[string]*prometheus.Desc
	labels, values []string
}

// With adds a label.
func (s Scrape) With(label, value string) Scrape {
	s.labels, s.values = append(slices.Clip(s.labels), label), append(slices.Clip(s.values), value)
	return s
}

// Read sends every metric of the scrape's command that the table can read.
func (s Scrape) Read(r *Reading) {
	for i := range table {
		if m := &table[i]; m.in&s.in != 0 && m.read != nil {
			s.send(m, m.read(r), nil)
		}
	}
}

// Send sends a metric of the table, with a value for each of its labels. The value is an
// integer, a boolean, a time, a duration, a trouble or a histogram, or a map to those from
// the values of its last label.
func (s Scrape) Send(name string, value any, labels ...string) {
	s.send(&table[slices.IndexFunc(table, func(m metric) bool { return m.name == name })], value, labels)
}

// sample is a value with those of its labels. A metric may have a list of them as its value.
type sample struct {
	value  any
	labels []string
}

func each[V any](byName map[string]V, value func(V) any) (samples []sample) {
	for name, v := range byName {
		samples = append(samples, sample{value(v), []string{name}})
	}
	return samples
}

func (m *metric) nameIn(in Command) string {
	if in == Server && m.in == Both {
		return "sluice_job_" + m.name
	}
	return "sluice_" + m.name
}

func (s Scrape) send(m *metric, value any, labels []string) {
	if samples, ok := value.([]sample); ok {
		for _, one := range samples {
			s.send(m, one.value, one.labels)
		}
		return
	}
	if byLabel := reflect.ValueOf(value); byLabel.Kind() == reflect.Map {
		for label, one := range byLabel.Seq2() {
			s.send(m, one.Interface(), append(labels, fmt.Sprint(label)))
		}
		return
	}
	if s.descs[m.name] == nil {
		s.descs[m.name] = prometheus.NewDesc(m.nameIn(s.in), m.help+".", slices.Concat(s.labels, strings.Fields(m.labels)), nil)
	}
	labels = slices.Concat(s.values, labels)
	for i, label := range labels {
		// Prometheus would refuse such text, or a terminal would obey it.
		if !utf8.ValidString(label) || strings.ContainsFunc(label, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			labels[i] = strconv.Quote(label)
		}
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(m.name, "_total") {
		kind = prometheus.CounterValue
	}
	if h, ok := value.(pipeline.Histogram); ok {
		buckets := map[float64]uint64{}
		for bound, n := range h.AtMost {
			buckets[bound.Seconds()] = uint64(n)
		}
		s.out <- prometheus.MustNewConstHistogram(s.descs[m.name], uint64(h.Count), h.Sum.Seconds(), buckets, labels...)
	} else {
		s.out <- prometheus.MustNewConstMetric(s.descs[m.name], kind, number(value), labels...)
	}
}

func number(value any) float64 {
	switch v := value.(type) {
	case bool:
		if v {
			return 1
		}
		return 0
	case time.Time:
		return float64(v.UnixMilli()) / 1000
	case time.Duration:
		return v.Seconds()
	case pipeline.Trouble:
		return float64(v.Count)
	}
	return float64(reflect.ValueOf(value).Int())
}
