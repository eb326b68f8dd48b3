// Package kafka is the server's source and sink for Kafka topics.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	client "github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
)

// deliveryMillis is how long a sink retries before its job fails and starts again.
const deliveryMillis = "120000"

// Connector declares the type kafka.
var Connector = &connect.Connector{
	Type: connect.Kafka, Doc: "A Kafka topic. A connection's address is its brokers, and its settings are properties of librdkafka.",
	CheckConnection: CheckConnection, Descriptors: 8,
	SourceKeys: []string{"topic", "from"}, NewInput: NewInput,
	SinkKeys: []string{"topic", "route", "key"}, NewOutput: NewOutput,
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// CheckConnection refuses the properties that would break a guarantee, or take a tenant's name off its ids.
func CheckConnection(c connect.Connection) error {
	properties := propertiesOf(c)
	for _, name := range []string{"client.id", "group.instance.id", "transactional.id"} {
		if _, set := properties[name]; set {
			return apierror.Errorf(apierror.Invalid, "the property %s cannot be set: ids carry the tenant's name", name)
		}
	}
	if c.Address == "" {
		return apierror.Errorf(apierror.Invalid, "a kafka connection needs an address: its brokers, as host:port with commas between")
	}
	if err := client.CheckProperties(properties); err != nil {
		return apierror.Errorf(apierror.Invalid, "%v", err)
	}
	return nil
}

func propertiesOf(c connect.Connection) map[string]string {
	properties := map[string]string{}
	maps.Copy(properties, c.Settings)
	maps.Copy(properties, c.Secrets)
	return properties
}

// endpoint is a topic that a tenant may use.
type endpoint struct {
	env     connect.Env
	topic   string
	secrets secret.Values
}

func newEndpoint(env connect.Env, topic string) (*endpoint, error) {
	switch {
	case !client.Available:
		return nil, apierror.Errorf(apierror.Invalid, "this server was built without Kafka")
	case len(topic) > 249 || !topicName.MatchString(topic):
		return nil, apierror.Errorf(apierror.Invalid, "a Kafka topic has 1 to 249 letters, digits, dots, dashes and underscores, which %.300q has not", topic)
	case !strings.HasPrefix(topic, env.Prefix):
		return nil, apierror.Errorf(apierror.Forbidden, "topic %q does not start with %q, the tenant's prefix on connection %q", topic, env.Prefix, env.Connection.Name)
	}
	e := &endpoint{env: env, topic: topic}
	for _, value := range env.Connection.Secrets {
		e.secrets.Add(value)
	}
	return e, nil
}

// config has the same properties for both directions, since librdkafka passes over those of the other.
func (e *endpoint) config(reader string) client.Config {
	id := strings.TrimSuffix(strings.Join([]string{"sluice", e.env.Tenant, e.env.Owner, reader}, "."), ".")
	properties := propertiesOf(e.env.Connection)
	properties["client.id"] = id
	return client.Config{Brokers: e.env.Connection.Address, GroupID: id, ConsumerConf: properties, Logger: e.env.Logger}
}

// NewInput returns the source of a topic.
func NewInput(env connect.Env, source connect.SourceDefinition) (connect.Input, error) {
	e, err := newEndpoint(env, source.Topic)
	if err != nil {
		return nil, err
	}
	if source.From != "" && source.From != "earliest" && source.From != "latest" {
		return nil, apierror.Errorf(apierror.Invalid, "from is earliest or latest, not %.40q", source.From)
	}
	return &input{endpoint: e, from: source.From}, nil
}

type input struct {
	*endpoint
	from string
	// unordered is set once the jobs are known to have no windows.
	unordered atomic.Bool
}

func (i *input) Demand(d connect.Demand) { i.unordered.Store(!d.Windows) }

func (*input) Close(bool) error { return nil }

func (i *input) Open(ctx context.Context, name string, from connect.Position) (connect.Reader, error) {
	config := i.config(name)
	config.Topics, config.From, config.BatchSize = []string{i.topic}, i.from, connect.MaxMessages
	var allowance connect.Allowance
	if i.env.NewAllowance != nil {
		allowance = i.env.NewAllowance()
	}
	follower, err := client.Follow(ctx, config, maps.Clone(from), allowance)
	if err != nil {
		return nil, i.secrets.Error(err)
	}
	r := &reader{input: i, follower: follower, start: connect.Position{}}
	for partition, offset := range follower.Offsets() {
		// Deleted messages are reported with the next ones, and only then passed.
		if saved, ok := from[partition]; ok {
			offset = saved
		}
		r.start[partition] = offset
	}
	return r, nil
}

type reader struct {
	input    *input
	follower *client.Follower
	start    connect.Position
}

func (r *reader) Start() connect.Position { return maps.Clone(r.start) }

func (r *reader) TopicID() string { return r.follower.TopicID() }

func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	work, lost, err := r.follower.Next(ctx, !r.input.unordered.Load())
	if err != nil {
		return nil, r.input.secrets.Error(err)
	}
	if lost > 0 {
		work.Gap = &pipeline.Gap{Messages: lost, Reason: fmt.Sprintf("the broker deleted them from partition %d before they were read", work.Partition)}
	}
	return work, nil
}

func (r *reader) Ack(d *pipeline.Work) error {
	r.follower.Ack(d.Partition, d.Position)
	return nil
}

func (r *reader) Close() error { return r.follower.Close() }

// NewOutput returns the sink of a topic.
func NewOutput(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
	e, err := newEndpoint(env, sink.Topic)
	if err != nil {
		return nil, err
	}
	return output{e}, nil
}

type output struct{ *endpoint }

func (o output) Open(ctx context.Context) (connect.Writer, error) {
	config := o.config("")
	config.OutputTopic, config.ProducerConf, config.ConsumerConf = o.topic, config.ConsumerConf, nil
	config.ProducerConf["message.timeout.ms"] = cmp.Or(config.ProducerConf["message.timeout.ms"], deliveryMillis)
	w, err := client.NewWriter(ctx, config)
	if err != nil {
		return nil, o.secrets.Error(err)
	}
	return writer{w, o.secrets}, nil
}

type writer struct {
	*client.Writer
	secrets secret.Values
}

func (w writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	w.Writer.Write(ctx, out, func(err error) { confirm(w.secrets.Error(err)) })
}
