package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/stream"
)

type kafkaOptions struct {
	stream.Options
	blazeRulesKafkaFlags
	logOptions
}

// Retag implements [settings.Retagger].
func (kafkaOptions) Retag() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{
		// The stream checks Input itself, since a config file may name the transport there.
		"Input":           `enum:"" offer:"@message-formats" help:"the same as --format; with debezium here, --format names the envelopes' encoding"`,
		"Format":          `enum:"@message-formats" help:"the {FORMAT} of the payloads: %s (default: json, or what the schema flags are for)"`,
		"BatchSize":       `default:"2048" help:"at most {N} messages in a batch; a batch never waits to fill"`,
		"IngestErrorMode": `default:"" help:"{MODE} for a bad message when there is no --dlq-topic: skip_and_count to drop it, skip_to_dead_letter, or hard_fail (default: stop, unless there is a --dead-letter-log)"`,
		"MaxErrorSamples": `help:"name at most {N} bad messages a minute in the log"`,
	}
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
