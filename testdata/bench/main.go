// Command bench runs Sluice and its peers in turn on the same events, fails if
// their results differ, and prints their times as Markdown. It needs Linux,
// taskset and Python 3.10 or later, for Kafka also Java 17 and Maven, for MQTT
// Mosquitto, for the Luhn and start-up cases Rust, and for plugins all their
// toolchains. It runs in its own folder: go run .
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const defaultRows = 1_000_000

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	var b bench
	flag.StringVar(&b.work, "work", "../../.cache/bench", "`folder` for the peers, the events and the outputs")
	flag.StringVar(&b.sluice, "sluice", "../../bin/sluice", "the `binary` to measure")
	flag.IntVar(&b.rows, "rows", defaultRows, "events in each file")
	flag.IntVar(&b.runs, "runs", 5, "timed runs of each program")
	flag.DurationVar(&b.hold, "hold", 30*time.Second, "how long the server's cases, and Kafka's of latency and a stalled sink, last")
	only := flag.String("only", "", "run only the cases whose names match this `regexp`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := try(func() { b.main(ctx, *only) })
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) main(ctx context.Context, only string) {
	if b.rows < 1 || b.runs < 1 || flag.NArg() > 0 {
		failf("-rows and -runs must be at least 1, and there are no other arguments; see -help")
	}
	if b.hold <= 0 || b.hold > patience/2 {
		failf("-hold must be above 0 and at most %v", patience/2)
	}
	pattern := must(regexp.Compile(only))
	selected := slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !pattern.MatchString(c.name) })
	parts := slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return !pattern.MatchString(s.name) })
	if len(selected) > 0 {
		parts = slices.Insert(parts, 0, section{"Files", func(b *bench, ctx context.Context) { b.measureFiles(ctx, selected) }})
	}
	// The server and Kafka come last: they make this process big, which would count in the peaks of the file cases.
	if onServer := matching(serverCases, pattern); len(onServer) > 0 {
		parts = append(parts, section{"Server", func(b *bench, ctx context.Context) { b.measureServer(ctx, onServer) }})
	}
	if onKafka := matching(kafkaCases, pattern); len(onKafka) > 0 {
		parts = append(parts, section{"Kafka", func(b *bench, ctx context.Context) { b.measureKafka(ctx, onKafka) }})
	}
	if len(parts) == 0 {
		failf("-only %q matches no case", only)
	}
	b.prepare(ctx, selected)
	defer os.RemoveAll(b.scratch)
	b.report(ctx, parts)
}

// section is a part of the report, with the way to measure it.
type section struct {
	name    string
	measure func(*bench, context.Context)
}

var sections = []section{
	{scalingCase, (*bench).measureScaling},
	{luhnCase, (*bench).measureLuhn},
	{startUpCase, (*bench).measureStartUp},
	{windowCase, (*bench).measureWindows},
	{cookbookCase, (*bench).measureCookbook},
	{patternCase, (*bench).measurePatterns},
	{"Plugins", (*bench).measurePlugins},
}

// report prints the targets and then the sections. One that fails does not stop the rest.
func (b *bench) report(ctx context.Context, parts []section) {
	setting := b.describe()
	var tables string
	for _, s := range parts {
		b.attempt(ctx, s.name, func() { s.measure(b, ctx) })
		if text := b.text.String(); text != "" {
			tables += "\n" + strings.TrimPrefix(text, "\n")
		}
		b.text.Reset()
	}
	fmt.Print(setting, targetTable(b.figures), tables)
	check(errors.Join(append(b.failures, ctx.Err())...))
}

// attempt does some work, unless ctx has ended. It notes a failure, and ends the processes that are left.
func (b *bench) attempt(ctx context.Context, name string, work func()) {
	if ctx.Err() != nil {
		return
	}
	if err := try(work); err != nil {
		log.Printf("%s failed", name)
		b.failures = append(b.failures, fmt.Errorf("%s: %w", name, err))
	}
	for _, p := range b.started {
		p.kill()
	}
	b.started = nil
}

// printf adds Markdown to the section under way.
func (b *bench) printf(format string, args ...any) { fmt.Fprintf(&b.text, format, args...) }

// tableCase is a measurement on a server or a broker. Cases with the same heading share a table.
type tableCase[T any] struct {
	name, heading string
	// measure returns the cells that follow the name.
	measure func(T, context.Context) string
}

func matching[T any](cases []tableCase[T], pattern *regexp.Regexp) []tableCase[T] {
	return slices.DeleteFunc(slices.Clone(cases), func(c tableCase[T]) bool { return !pattern.MatchString(c.name) })
}

func tabulate[T any](b *bench, cases []tableCase[T], measure func(tableCase[T]) string) {
	for i, c := range cases {
		log.Print(c.name)
		cells := measure(c)
		if i == 0 || c.heading != cases[i-1].heading {
			b.printf("\n%s", c.heading)
		}
		b.printf("| %s | %s |\n", c.name, cells)
	}
}

func (b *bench) measureFiles(ctx context.Context, selected []benchCase) {
	var results []result
	for _, c := range selected {
		b.attempt(ctx, c.name, func() { results = append(results, b.measure(ctx, c)...) })
	}
	if len(results) > 0 {
		b.printf("%s\n%s", fileMethod, table(results))
	}
}

// measurePlugins runs a program of its own, which keeps the engine's memory out of this one.
func (b *bench) measurePlugins(ctx context.Context) {
	cmd := exec.CommandContext(ctx, "go", "run", "./plugins", "-sluice", b.sluice, "-work", b.scratch)
	cmd.Stdout, cmd.Stderr = &b.text, os.Stderr
	check(cmd.Run())
}
