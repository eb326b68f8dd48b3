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
	err := b.main(ctx, *only)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) main(ctx context.Context, only string) error {
	if b.rows < 1 || b.runs < 1 || flag.NArg() > 0 {
		return errors.New("-rows and -runs must be at least 1, and there are no other arguments; see -help")
	}
	if b.hold <= 0 || b.hold > patience/2 {
		return fmt.Errorf("-hold must be above 0 and at most %v", patience/2)
	}
	pattern, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	selected := slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !pattern.MatchString(c.name) })
	onKafka := slices.DeleteFunc(slices.Clone(kafkaCases), func(c kafkaCase) bool { return !pattern.MatchString(c.name) })
	onServer := slices.DeleteFunc(slices.Clone(serverCases), func(c serverCase) bool { return !pattern.MatchString(c.name) })
	parts := slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return !pattern.MatchString(s.name) })
	if len(selected) > 0 {
		parts = slices.Insert(parts, 0, section{"Files", func(b *bench, ctx context.Context) (string, error) { return b.measureFiles(ctx, selected) }})
	}
	// The server and Kafka come last: they make this process big, which would count in the peaks of the file cases.
	if len(onServer) > 0 {
		parts = append(parts, section{"Server", func(b *bench, ctx context.Context) (string, error) { return b.measureServer(ctx, onServer) }})
	}
	if len(onKafka) > 0 {
		parts = append(parts, section{"Kafka", func(b *bench, ctx context.Context) (string, error) { return b.measureKafka(ctx, onKafka) }})
	}
	if len(parts) == 0 {
		return fmt.Errorf("-only %q matches no case", only)
	}
	if err := b.prepare(ctx, selected); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	return b.report(ctx, parts)
}

// section is a part of the report, with the way to measure it.
type section struct {
	name string
	// measure returns Markdown, as far as it got.
	measure func(*bench, context.Context) (string, error)
}

var sections = []section{
	{scalingCase, (*bench).measureScaling},
	{luhnCase, (*bench).measureLuhn},
	{startUpCase, (*bench).measureStartUp},
	{windowCase, (*bench).measureWindows},
	{cookbookCase, (*bench).measureCookbook},
	{"Plugins", (*bench).measurePlugins},
}

// report prints the targets and then the sections. One that fails does not stop the rest.
func (b *bench) report(ctx context.Context, parts []section) error {
	setting, err := b.describe()
	if err != nil {
		return err
	}
	var tables strings.Builder
	var failures []error
	for _, s := range parts {
		text, err := s.measure(b, ctx)
		if text != "" {
			tables.WriteString("\n" + strings.TrimPrefix(text, "\n"))
		}
		if err != nil {
			log.Printf("%s failed", s.name)
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Print(setting, targetTable(b.figures), tables.String())
	return errors.Join(failures...)
}

func (b *bench) measureFiles(ctx context.Context, selected []benchCase) (string, error) {
	var results []result
	var failures []error
	for _, c := range selected {
		measured, err := b.measure(ctx, c)
		results = append(results, measured...)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	if len(results) == 0 {
		return "", errors.Join(failures...)
	}
	return fileMethod + "\n" + table(results), errors.Join(failures...)
}

// measurePlugins runs a program of its own, which keeps the engine's memory out of this one.
func (b *bench) measurePlugins(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "run", "./plugins", "-sluice", b.sluice, "-work", b.scratch)
	cmd.Stderr = os.Stderr
	report, err := cmd.Output()
	return string(report), err
}
