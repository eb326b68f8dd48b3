// Command bench runs Sluice and its peers in turn on the same events, fails if
// their results differ, and prints their times as Markdown. It needs Linux,
// taskset and Python 3.10 or later, for Kafka also Java 17 and Maven, for MQTT
// Mosquitto, and for plugins their toolchains. It runs in its own folder: go run .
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
	plugins := pattern.MatchString("Plugins")
	windows := pattern.MatchString(windowCase)
	if len(selected)+len(onKafka)+len(onServer) == 0 && !plugins && !windows {
		return fmt.Errorf("-only %q matches no case", only)
	}
	if err := b.prepare(ctx); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	var results []result
	for _, c := range selected {
		measured, err := b.measure(ctx, c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, measured...)
	}
	setting, err := b.describe()
	if err != nil {
		return err
	}
	fmt.Print(setting)
	if len(results) > 0 {
		fmt.Print(fileMethod, "\n", table(results))
	}
	if windows {
		report, err := b.measureWindows(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", windowCase, err)
		}
		fmt.Print("\n", report)
	}
	if plugins {
		// They run in a program of their own, which keeps the engine's memory out of this one.
		cmd := exec.CommandContext(ctx, "go", "run", "./plugins", "-sluice", b.sluice, "-work", b.scratch)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		fmt.Println()
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("measuring plugins: %w", err)
		}
	}
	// The server and Kafka come last: they make this process big, which would count in the peaks of the file cases.
	report, err := b.measureServer(ctx, onServer)
	fmt.Print(report)
	if err != nil || len(onKafka) == 0 {
		return err
	}
	report, err = b.measureKafka(ctx, onKafka)
	fmt.Print("\n", report)
	return err
}
