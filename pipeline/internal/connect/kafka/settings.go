//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	earliest = "earliest"
	latest   = "latest"

	resetProperty = "auto.offset.reset"

	// unusedGroup is never joined or committed to. librdkafka assigns no partitions without a group's name.
	unusedGroup = "sluice.no-group"
	// metadataAgeMillis is librdkafka's default, which would otherwise shrink with the pace of refreshing.
	metadataAgeMillis = 900_000

	// shortTransaction is how long the open transaction of a crashed process holds
	// up others, when no successor has its id to end it with.
	shortTransaction = 10 * time.Second
)

// fixed is a property that the guarantees rest on.
type fixed struct {
	allowed []string
	why     string
}

var (
	off          = []string{"false", "f", "0"}
	on           = []string{"true", "t", "1"}
	noAutoCommit = fixed{off, "offsets are committed only after their decisions are delivered"}
	allAcks      = fixed{[]string{"all", "-1"}, "a decision is safe only when all replicas have it"}
	ownBrokers   = fixed{nil, "the brokers have an option of their own"}
	ownLogs      = fixed{on, "librdkafka's logs go to the run's log"}

	fixedConsumer = map[string]fixed{
		"enable.auto.commit":       noAutoCommit,
		"auto.commit.enable":       noAutoCommit,
		"enable.auto.offset.store": noAutoCommit,
		"enable.partition.eof":     {on, "the end of a partition moves its offset past transaction markers"},
		"isolation.level":          {[]string{"read_committed"}, "aborted events must get no decision"},
		"group.id":                 {nil, "the group has an option of its own"},
		"default.topic.config":     {nil, "give each property by its own name"},
		"bootstrap.servers":        ownBrokers,
		"metadata.broker.list":     ownBrokers,
		"log.queue":                ownLogs,
	}
	fixedProducer = map[string]fixed{
		"acks":                       allAcks,
		"request.required.acks":      allAcks,
		"enable.idempotence":         {on, "retries would repeat and reorder decisions"},
		"enable.gapless.guarantee":   {nil, "no decision may overtake one that the broker refused"},
		"delivery.report.only.error": {off, "offsets wait for delivery reports"},
		"log.queue":                  ownLogs,
	}
)

// withProperties returns the configuration with its own copies of the properties, or what is wrong with them.
func (c Config) withProperties() (_ Config, err error) {
	if c.ConsumerConf, err = checkProperties("consumer", c.ConsumerConf, fixedConsumer); err != nil {
		return c, err
	}
	if c.ProducerConf, err = checkProperties("producer", c.ProducerConf, fixedProducer); err != nil {
		return c, err
	}
	reset, known := map[string]string{
		"": "", "error": "", earliest: earliest, "smallest": earliest, "beginning": earliest, latest: latest, "largest": latest, "end": latest,
	}[c.ConsumerConf[resetProperty]]
	// The property only says where a new group starts, unless it is earliest under at-least-once
	// delivery. Otherwise librdkafka is to report deleted offsets, and not pass them.
	c.From, c.ConsumerConf[resetProperty] = cmp.Or(c.From, reset, earliest), "error"
	if reset == earliest && !c.ExactlyOnce {
		c.ConsumerConf[resetProperty] = earliest
	}
	switch {
	case !known:
		return c, errors.New("the consumer property auto.offset.reset must be earliest, latest or error")
	case c.Scope == ProcessScope && (strings.EqualFold(c.ConsumerConf["group.protocol"], "consumer") || strings.Contains(c.ConsumerConf["partition.assignment.strategy"], "cooperative")):
		return c, errors.New("--window-scope process takes all partitions at once, so it cannot go with group.protocol=consumer or a cooperative partition.assignment.strategy")
	case c.ExactlyOnce && c.writesElsewhere():
		return c, errors.New("the producer property bootstrap.servers is refused: a transaction cannot span two clusters")
	case !c.ExactlyOnce && c.namesTransactions():
		return c, errors.New("the producer property transactional.id needs exactly-once delivery")
	}
	return c, cmp.Or(checkLogin(c.ConsumerConf), checkLogin(c.producerProperties()))
}

// checkProperties returns a copy without the fixed properties. Its errors give
// no values, which may be secret.
func checkProperties(client string, given map[string]string, rules map[string]fixed) (map[string]string, error) {
	kept := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// librdkafka takes a topic's properties with a prefix too.
		plain := strings.TrimPrefix(name, "topic.")
		rule, isFixed := rules[plain]
		switch {
		case strings.HasPrefix(name, "go.") || strings.HasPrefix(name, "{"):
			return nil, fmt.Errorf("the %s property %s is refused: it is not one of librdkafka's", client, name)
		case plain == resetProperty:
			kept[plain] = strings.ToLower(given[name])
		case name == mechanismProperty || name == "sasl.mechanisms":
			kept[mechanismProperty] = given[name]
		case !isFixed:
			kept[name] = given[name]
		case !slices.Contains(rule.allowed, strings.ToLower(given[name])):
			return nil, fmt.Errorf("the %s property %s cannot be changed: %s", client, name, rule.why)
		}
	}
	return kept, nil
}

// outputs lists the topics that are written.
func (c *Config) outputs() []string {
	topics := append(slices.Collect(maps.Values(c.Routes)), c.OutputTopic, c.DLQTopic)
	slices.Sort(topics)
	return slices.DeleteFunc(slices.Compact(topics), func(topic string) bool { return topic == "" })
}

func (c *Config) outputBrokers() string {
	return cmp.Or(c.ProducerConf["metadata.broker.list"], c.ProducerConf["bootstrap.servers"], c.Brokers)
}

func (c *Config) writesElsewhere() bool { return c.outputBrokers() != c.Brokers }

func (c *Config) namesTransactions() bool { return c.ProducerConf["transactional.id"] != "" }

// consumerSettings is for a consumer with one queue, or with apart one for each partition.
func (c *Config) consumerSettings(apart bool) *rd.ConfigMap {
	settings := rd.ConfigMap{
		"bootstrap.servers":        c.Brokers,
		"group.id":                 cmp.Or(c.GroupID, unusedGroup),
		"check.crcs":               true,
		"client.id":                "sluice",
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"enable.partition.eof":     true,
		"isolation.level":          "read_committed",
		"go.logs.channel.enable":   true,
		// The prefetch is shared by all partitions. One fetch from each broker can
		// come on top of it, and grows when it is decompressed.
		"queued.max.messages.kbytes":         16 << 10,
		"queued.min.messages":                50_000,
		"fetch.max.bytes":                    4 << 20,
		"fetch.queue.backoff.ms":             5,
		"fetch.wait.max.ms":                  100,
		"reconnect.backoff.max.ms":           2000,
		"topic.metadata.refresh.interval.ms": int(discoverPace.Milliseconds()),
		"metadata.max.age.ms":                metadataAgeMillis,
	}
	if apart {
		// Here each partition has a prefetch, and a merge waits to hear of their ends.
		settings["queued.max.messages.kbytes"], settings["fetch.wait.max.ms"] = 2<<10, 10
	}
	if c.ConsumerConf["group.protocol"] != "consumer" {
		// This is how long a crashed member's partitions lie idle.
		settings["session.timeout.ms"] = 15_000
		if limit, err := strconv.Atoi(c.ConsumerConf["max.poll.interval.ms"]); err == nil {
			settings["session.timeout.ms"] = min(limit, 15_000)
		}
	}
	if size, err := strconv.Atoi(c.ConsumerConf["message.max.bytes"]); err == nil {
		settings["fetch.max.bytes"] = max(size, 4<<20)
	}
	for name, value := range forLibrdkafka(c.ConsumerConf) {
		settings[name] = value
	}
	return &settings
}

// producerProperties are ProducerConf, over the consumer's security settings where those apply.
func (c *Config) producerProperties() map[string]string {
	properties := map[string]string{}
	if c.ProducerConf["security.protocol"] == "" && !c.writesElsewhere() {
		for name, value := range c.ConsumerConf {
			if name == "security.protocol" || strings.Contains(name, "sasl.") || strings.Contains(name, "ssl.") {
				properties[name] = value
			}
		}
	}
	maps.Copy(properties, c.ProducerConf)
	return properties
}

// producerSettings has the user's properties last, so that they win under any alias.
func (c *Config) producerSettings() []map[string]string {
	defaults := map[string]string{
		"bootstrap.servers":                  c.Brokers,
		"client.id":                          "sluice",
		"enable.idempotence":                 "true",
		"partitioner":                        "murmur2_random",
		"allow.auto.create.topics":           "false",
		"linger.ms":                          "2",
		"batch.size":                         "1000000",
		"queue.buffering.max.kbytes":         "32768",
		"reconnect.backoff.max.ms":           "2000",
		"topic.metadata.refresh.interval.ms": strconv.FormatInt(discoverPace.Milliseconds(), 10),
		"metadata.max.age.ms":                strconv.Itoa(metadataAgeMillis),
		// The topic's own limit decides what is too large.
		"message.max.bytes": strconv.Itoa(32 << 20),
	}
	if !c.ExactlyOnce {
		defaults["message.timeout.ms"], defaults["enable.gapless.guarantee"] = "0", "true"
	} else if !c.namesTransactions() {
		defaults["transactional.id"] = "sluice-" + c.GroupID + "-" + rand.Text()
		defaults["transaction.timeout.ms"] = strconv.FormatInt((shortTransaction + c.CommitInterval).Milliseconds(), 10)
	}
	return []map[string]string{defaults, forLibrdkafka(c.producerProperties())}
}
