//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// deliveryMillis is how long a sink retries before its job fails and starts again.
const deliveryMillis = "120000"

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// checkConnection refuses the properties that would break a guarantee, or take a tenant's name off its ids.
func checkConnection(c connect.Connection) error {
	properties := propertiesOf(c)
	for _, name := range []string{"client.id", "group.instance.id", "transactional.id"} {
		if _, set := properties[name]; set {
			return apierror.Errorf(apierror.Invalid, "the property %s cannot be set: ids carry the tenant's name", name)
		}
	}
	if c.Address == "" {
		return apierror.Errorf(apierror.Invalid, "a kafka connection needs an address: its brokers, as host:port with commas between")
	}
	if _, err := newConnection(Config{ConsumerConf: properties, ProducerConf: properties}); err != nil {
		return apierror.Errorf(apierror.Invalid, "%v", err)
	}
	return nil
}

// propertiesOf leaves out auto.offset.reset, under which librdkafka would pass deleted messages unseen.
func propertiesOf(c connect.Connection) map[string]string {
	properties := map[string]string{}
	maps.Copy(properties, c.Settings)
	maps.Copy(properties, c.Secrets)
	maps.DeleteFunc(properties, func(name, _ string) bool { return strings.HasSuffix(name, resetProperty) })
	return properties
}

func checkTopic(env connect.Env, topic string) error {
	switch {
	case len(topic) > 249 || !topicName.MatchString(topic):
		return apierror.Errorf(apierror.Invalid, "a Kafka topic has 1 to 249 letters, digits, dots, dashes and underscores, which %.300q has not", topic)
	case !strings.HasPrefix(topic, env.Prefix):
		return apierror.Errorf(apierror.Forbidden, "topic %q does not start with %q, the tenant's prefix on connection %q", topic, env.Prefix, env.Connection.Name)
	}
	return nil
}

// configOf has the same properties for both directions, since librdkafka passes over those of the other.
func configOf(env connect.Env, reader string) Config {
	id := strings.TrimSuffix(strings.Join([]string{"sluice", env.Tenant, env.Owner, reader}, "."), ".")
	properties := propertiesOf(env.Connection)
	properties["client.id"] = id
	config := Config{Brokers: env.Connection.Address, GroupID: id, ConsumerConf: properties, ProducerConf: properties, Logger: env.Logger}
	for _, value := range env.Connection.Secrets {
		config.Secrets.Add(value)
	}
	return config
}

// input is a topic that a stream reads.
type input struct {
	env    connect.Env
	source connect.SourceDefinition
	// unordered is set once the jobs are known to have no windows.
	unordered atomic.Bool
	// ends is what its readers last heard. It is replaced, and never changed.
	ends atomic.Pointer[connect.Position]
}

func newInput(env connect.Env, source connect.SourceDefinition) (connect.Input, error) {
	if source.From != "" && source.From != earliest && source.From != latest {
		return nil, apierror.Errorf(apierror.Invalid, "from is earliest or latest, not %.40q", source.From)
	}
	i := &input{env: env, source: source}
	i.ends.Store(new(connect.Position))
	return i, checkTopic(env, source.Topic)
}

func (i *input) Demand(d connect.Demand) { i.unordered.Store(!d.Windows) }

// Ends implements [connect.Measured].
func (i *input) Ends(string) connect.Position { return *i.ends.Load() }

func (*input) Close(bool) error { return nil }

// topicOutput is a topic that a sink writes.
type topicOutput struct {
	config Config
	env    connect.Env
}

func newOutput(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
	config := configOf(env, "")
	config.ProducerConf["message.timeout.ms"] = cmp.Or(config.ProducerConf["message.timeout.ms"], deliveryMillis)
	config.SkipBad = true // The job keeps the decisions that are refused.
	if err := checkTopic(env, sink.Topic); err != nil || !sink.DeadLetters {
		config.OutputTopic = sink.Topic
		return topicOutput{config, env}, err
	}
	config.DLQTopic = sink.Topic
	messages, err := output.NewMessages(output.Options{Mode: output.None}, output.WithDeadParts)
	return deadLetterOutput{topicOutput{config, env}, messages}, err
}

func (o topicOutput) Open(ctx context.Context) (connect.Writer, error) {
	conn, err := newConnection(o.config)
	if err != nil {
		return nil, err
	}
	w := writer{newProducer(conn)}
	if err := w.connect(ctx); err != nil {
		w.close()
		return nil, conn.hide(err)
	}
	conn.markConnected()
	return w, nil
}

type writer struct{ *producer }

func (w writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	w.send(ctx, out, len(out.Work.Chunk.Messages), func(err error) { confirm(w.hide(err)) })
}

func (w writer) Close() error {
	w.close()
	return nil
}

// deadLetterOutput gives a message from Kafka the letter that a [Client] does. One of another source
// may be larger than any topic takes, and is kept nowhere else, so each of its bad records gets a letter.
type deadLetterOutput struct {
	topicOutput
	*output.Messages
}

func (o deadLetterOutput) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	messages, err := o.Messages.NewEncoder(rules, kept)
	records, recordsErr := output.DeadLetters(nil).NewEncoder(rules, kept)
	return letterEncoder{messages, records}, cmp.Or(err, recordsErr)
}

type letterEncoder struct{ messages, records pipeline.Encoder }

func (e letterEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if fromKafka(b.Work) {
		return e.messages.Encode(b, out)
	}
	return e.records.Encode(b, out)
}
