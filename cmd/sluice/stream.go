package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/stream"
)

type kafkaOptions struct {
	stream.Options
	blazeRulesKafkaFlags
	logOptions
}

func streamCommand(screen *screen) *cli.Command {
	const synopsis = "--rules FILE --brokers HOST:PORT --input-topic TOPIC [options]"
	return group("stream", "decide on events as they arrive from a broker", "kafka "+synopsis,
		command("stream kafka", "decide on Kafka topics until stopped", synopsis,
			func(c *cli.Context, options kafkaOptions) error { return streamKafka(c, options, screen) }))
}

func streamKafka(c *cli.Context, options kafkaOptions, screen *screen) error {
	log := options.openLog(screen)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	options.Logger, options.Stdout, options.Reload = log.Logger, os.Stdout, hangups

	report, err := stream.Run(c.Context, options.Options)
	if readerLeft(err) {
		return err
	}
	if report != nil {
		to := os.Stdout
		if options.PrintsDecisions() {
			to = os.Stderr
		}
		err = cmp.Or(err, json.NewEncoder(to).Encode(report))
	}
	return log.report(err)
}
