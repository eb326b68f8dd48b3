package stream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Options are the settings of [Run]. Rules, Brokers and Topics are required, and
// the zero value of any other is its default. The tags describe each, as package [settings] explains.
type Options struct {
	_ settings.Like[eval.Options]
	_ settings.Like[output.Options]
	// Engine has the settings that all commands share. Here BatchSize counts
	// messages and defaults to 2,048, Format names the payloads, an empty
	// IngestErrorMode stops at a bad message that has nowhere to go,
	// MaxErrorSamples is for each minute, and Logger takes the log of the whole run.
	eval.Engine

	Brokers     string   `flag:"brokers" key:"input.brokers" help:"the {HOSTS} to start from (host:port,host:port)"`
	GroupID     string   `flag:"group-id" key:"input.group_id" help:"the consumer group, by {NAME}, which keeps the offsets and shares the load; needed to write to a topic, and without it nothing is committed"`
	Topics      []string `flag:"input-topic,input-topics" key:"input.topic,input.topics" is:"split" help:"read these {TOPICS} (a,b)"`
	From        string   `flag:"from" key:"input.from" offer:"earliest,latest" help:"{WHERE} a new group starts: earliest (the default), latest, or a time"`
	UntilEnd    bool     `flag:"until-end" key:"input.until_end" help:"stop at the end of the topics, in place of running until a signal"`
	MaxMessages int64    `flag:"max-messages" key:"input.max_messages" help:"stop after {N} messages"`
	MaxBatches  int64    `flag:"max-batches" key:"input.max_batches" help:"stop after {N} batches"`

	// OutputTopic takes the decisions that have no route. Without it, Stdout does.
	OutputTopic                string `flag:"output-topic" key:"output.topic" help:"send decisions to {TOPIC} (default: standard output)"`
	Routes                     map[string]string
	DLQTopic                   string `flag:"dlq-topic" key:"output.dlq_topic" help:"send bad messages to {TOPIC}, with their origin and reason in headers"`
	OutputMode                 string `flag:"output-mode" key:"output.message_mode" default:"rows" enum:"rows,grouped,events,none" help:"{MODE}: rows for a message per decision, grouped for counts per batch, events for the records themselves, or none"`
	OutputKey                  string
	Keep, Only                 []string
	MatchedRules               bool
	DecisionLog, DeadLetterLog string

	Delivery      string        `flag:"delivery" key:"stream.delivery" default:"at-least-once" enum:"at-least-once,exactly-once" help:"the {GUARANTEE}: %s"`
	WindowScope   string        `flag:"window-scope" key:"stream.window_scope" enum:"process,partition" help:"the {SCOPE} of windows and de-duplication on several partitions: process to count across all in one process, or partition to count within each"`
	NoCommit      bool          `flag:"commit-offsets" key:"stream.commit_offsets" default:"true" is:"inverted" help:"commit offsets once their output is confirmed; false leaves the group as it is"`
	QueueDepth    int           `flag:"queue-depth" key:"stream.queue_depth" default:"64" min:"1" max:"65536" help:"hold at most {N} batches that are read and not yet confirmed"`
	PollTimeout   time.Duration `flag:"poll-timeout-ms" key:"stream.poll_timeout_ms" default:"1000" help:"wait at most {MS} at a time on idle topics; it delays no message and ends no run"`
	FlushInterval time.Duration `flag:"flush-interval-ms" key:"stream.flush_interval_ms" default:"250" min:"1" help:"commit every {MS}; sends never wait for it"`
	FlushTimeout  time.Duration `flag:"flush-timeout-ms" key:"stream.flush_timeout_ms" default:"5000" min:"1" help:"take at most {MS} to drain and commit when stopped"`

	// KafkaConf holds librdkafka settings for both clients, and ConsumerConf and
	// ProducerConf win over it. ${env:NAME} and ${file:PATH} in a value stand for a
	// variable and for the text of a file.
	KafkaConf    map[string]string `flag:"kafka-conf" key:"stream.kafka_conf" help:"a librdkafka setting for both clients, as {KEY=VALUE}; a value may hold ${env:NAME} or ${file:PATH}"`
	ConsumerConf map[string]string `flag:"consumer-conf" key:"input.consumer_conf" help:"a {KEY=VALUE} for the consumer alone"`
	ProducerConf map[string]string `flag:"producer-conf" key:"input.producer_conf,output.producer_conf" help:"a {KEY=VALUE} for the producer alone"`

	Watch bool `flag:"watch" key:"stream.watch" help:"reload rules, lookups and plugins when they change; SIGHUP always does"`
	// Reload reloads the rules for each value that it gives.
	Reload <-chan os.Signal
	// MetricsListen is the address to serve metrics and health on. The one that
	// was bound is logged.
	MetricsListen string `flag:"metrics-listen" key:"stream.metrics_listen" help:"serve Prometheus metrics, health and readiness on {ADDRESS} (host:port)"`
	// Stdout takes the decisions that have no topic.
	Stdout io.Writer
}

// Retag implements [settings.Retagger].
func (Options) Retag() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{
		// The stream checks Input itself, since a config file may name the transport there.
		"Input":           `enum:"" offer:"@message-formats" help:"the same as --format; with debezium here, --format names the envelopes' encoding"`,
		"Format":          `enum:"@message-formats" help:"the {FORMAT} of the payloads: %s (default: json, or what the schema flags are for)"`,
		"BatchSize":       `default:"2048" help:"at most {N} messages in a batch; a batch never waits to fill"`,
		"IngestErrorMode": `default:"" help:"{MODE} for a bad message when there is no --dlq-topic: skip_and_count to drop it, skip_to_dead_letter, or hard_fail (default: stop, unless there is a --dead-letter-log)"`,
		"MaxErrorSamples": `help:"name at most {N} bad messages a minute in the log"`,
	}
}

// PrintsDecisions reports whether some decisions may go to Stdout.
func (o *Options) PrintsDecisions() bool {
	unrouted := func(label string) bool { return o.route(label) == "" }
	return o.OutputTopic == "" && !strings.EqualFold(o.OutputMode, output.None) &&
		(len(o.Only) == 0 || slices.ContainsFunc(o.Only, unrouted))
}

func (o *Options) route(label string) string {
	for name, topic := range o.Routes {
		if strings.EqualFold(name, label) {
			return topic
		}
	}
	return ""
}

// plan is Options, checked and with their defaults.
type plan struct {
	Options
	host     host.Options
	kafka    kafka.Config
	messages *output.Messages
	// fate is what the log says becomes of a bad message.
	fate string
}

func (o Options) plan() (_ *plan, err error) {
	// BlazeRules' config files name the transport where a format may stand.
	if strings.EqualFold(o.Input, "kafka") || strings.EqualFold(o.Input, input.Auto) {
		o.Input = ""
	}
	if err := settings.Check(&o); err != nil {
		return nil, err
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	// An outage of the registry must hold the offset, and not end the run.
	o.RegistryPatience = cmp.Or(o.RegistryPatience, -1)
	p := &plan{Options: o, kafka: kafka.Config{
		Brokers: o.Brokers, GroupID: o.GroupID, Topics: slices.Compact(slices.Sorted(slices.Values(o.Topics))),
		OutputTopic: o.OutputTopic, DLQTopic: o.DLQTopic, BatchSize: o.BatchSize,
		PollTimeout: cmp.Or(o.PollTimeout, time.Second), CommitInterval: o.FlushInterval, FlushTimeout: o.FlushTimeout,
		Commit: !o.NoCommit && o.GroupID != "", AWS: o.AWS, UntilEnd: o.UntilEnd, MaxMessages: o.MaxMessages, MaxBatches: o.MaxBatches, Logger: o.Logger,
	}}
	if p.host, err = o.HostOptions(o.Logger); err != nil {
		return nil, err
	}
	for _, step := range []func() error{p.checkTopics, p.planBadMessages, p.planOutput, p.planWindows, p.planStart, p.planClients, p.checkGroup} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) checkTopics() error {
	switch {
	case p.Brokers == "":
		return errors.New("no brokers: name them with --brokers HOST:PORT")
	case len(p.Topics) == 0:
		return errors.New("no input: name a topic with --input-topic")
	case slices.Contains(p.Topics, ""):
		return errors.New("an --input-topic has no name")
	}
	written := [][2]string{{"--output-topic", p.OutputTopic}, {"--dlq-topic", p.DLQTopic}}
	for _, label := range slices.Sorted(maps.Keys(p.Routes)) {
		written = append(written, [2]string{"the topic of --route " + label, p.Routes[label]})
	}
	for _, w := range written {
		if slices.Contains(p.Topics, w[1]) {
			return fmt.Errorf("%s is %s, which is also an input: the run would read what it writes, without end", w[0], w[1])
		}
	}
	return nil
}

// checkGroup leaves the name of a group to the user, since two jobs that share one
// would each decide only a part of the events.
func (p *plan) checkGroup() error {
	if p.GroupID == "" && p.writesTopics() {
		return errors.New("a run that writes to a topic needs --group-id NAME, which keeps its offsets: give each job a name of its own, " +
			"or --group-id blazerules to carry on from a run that had none")
	}
	return nil
}

func (p *plan) writesTopics() bool { return p.OutputTopic+p.DLQTopic != "" || len(p.Routes) > 0 }

func (p *plan) planBadMessages() error {
	switch mode := p.IngestErrorMode; {
	case p.DLQTopic != "":
		p.fate = "goes to " + p.DLQTopic
		// A fatal rejection is never committed, so every restart would send it again.
		if p.host.Mismatch == host.FailOnTypeError {
			p.host.Mismatch = host.DeadLetterOnTypeError
		}
	case mode != eval.HardFail && p.DeadLetterLog != "":
		p.kafka.SkipBad, p.fate = true, "written to "+p.DeadLetterLog
	case mode == eval.SkipAndCount:
		p.kafka.SkipBad, p.fate = true, "skipped"
	case mode == eval.SkipToDeadLetter:
		return fmt.Errorf("%s needs --dlq-topic or --dead-letter-log", eval.SkipToDeadLetter)
	default:
		p.fate = "stops the run"
	}
	return nil
}

func (o *Options) outputOptions() *output.Options {
	return &output.Options{Mode: o.OutputMode, Only: o.Only, Keep: o.Keep, MatchedRules: o.MatchedRules, OutputKey: o.OutputKey, Routes: o.Routes}
}

func (p *plan) planOutput() (err error) {
	dead := output.WithDeadParts
	if p.DLQTopic == "" && !p.kafka.SkipBad {
		dead = output.UntilDeadPart
	}
	p.messages, err = output.NewMessages(*p.outputOptions(), dead)
	if err != nil {
		return err
	}
	if mode := p.messages.Mode(); p.OutputKey != "" && mode != output.Rows && mode != output.Events {
		return errors.New("--output-key needs --output-mode rows or events")
	}
	if strings.ContainsAny(p.OutputKey, "{}") {
		return errors.New("--output-key takes the name of one field, without braces; only a server's sinks fill in {field}")
	}
	p.kafka.ExactlyOnce = p.Delivery == "exactly-once"
	switch {
	case p.kafka.ExactlyOnce && p.NoCommit:
		return errors.New("--delivery exactly-once commits offsets with each transaction, so it cannot go with --commit-offsets false")
	case p.kafka.ExactlyOnce && p.PrintsDecisions():
		return errors.New("--delivery exactly-once needs --output-topic: a transaction cannot take back what went to standard output")
	case p.kafka.ExactlyOnce && !p.writesTopics():
		return errors.New("--delivery exactly-once needs a topic to write to, such as --output-topic")
	case p.Stdout == nil && p.PrintsDecisions():
		return errors.New("decisions have nowhere to go: set OutputTopic or Stdout, or the OutputMode none")
	}
	return nil
}

func (p *plan) planStart() error {
	switch from := strings.ToLower(p.From); from {
	case "", "earliest", "latest":
		p.kafka.From = from
	default:
		var err error
		if p.kafka.FromTime, err = host.ParseTime(p.From); err != nil {
			return fmt.Errorf("--from takes a time, earliest or latest: %w", err)
		}
	}
	return nil
}

func (p *plan) planClients() (err error) {
	if p.kafka.ConsumerConf, err = p.merge(p.KafkaConf, p.ConsumerConf); err != nil {
		return err
	}
	p.kafka.ProducerConf, err = p.merge(p.KafkaConf, p.ProducerConf)
	return err
}

func (p *plan) warnOfIdleOptions() {
	mode := p.messages.Mode()
	idle := func(flag string, given bool) {
		if given {
			p.Logger.Warn(flag + " has no effect on --output-mode " + mode)
		}
	}
	if mode != output.Rows {
		idle("--keep", len(p.Keep) > 0)
		idle("--matched-rules", p.MatchedRules)
	}
	if mode == output.None {
		idle("--only", len(p.Only) > 0)
		idle("--route", len(p.Routes) > 0)
		return
	}
	for label := range p.Routes {
		if !p.outputOptions().Passes(label) {
			p.Logger.Warn("--route " + label + " has no effect, because --only leaves that decision out")
		}
	}
}
