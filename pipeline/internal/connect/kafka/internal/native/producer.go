//go:build cgo && !nokafka

package native

// #cgo linux LDFLAGS: -Wl,--wrap=poll
// #include "native.h"
import "C"

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
)

// ByKey in place of a partition leaves the choice to the partitioner.
const ByKey = -1

// Listener hears from a producer, on one goroutine.
type Listener struct {
	// Report gives the fate of messages that were sent in one batch, or dropped together.
	Report func([]Report)
	// Error is about the client as a whole.
	Error func(kafka.Error)
	// Log has a syslog level.
	Log func(level int, text string)
}

// Report is one message that has failed, or a run of delivered ones with the same ticket.
type Report struct {
	Ticket uint32
	Count  int
	// Part, as it was given with the message, and Bytes, of its key and value, are set with Err.
	Part, Bytes int
	Err         error
	// Reason is the broker's own text for Err, if it gives one.
	Reason string
}

// reason is where librdkafka says why a call has failed.
type reason [512]C.char

func (r *reason) of(code kafka.ErrorCode) error {
	return kafka.NewError(code, C.GoString(&r[0]), false)
}

// HasFeature reports whether librdkafka was built with one of its builtin.features.
func HasFeature(feature string) bool {
	var why reason
	conf := C.rd_kafka_conf_new()
	defer C.rd_kafka_conf_destroy(conf)
	return C.rd_kafka_conf_set(conf, text("builtin.features"), text(feature), &why[0], C.size_t(len(why))) == 0
}

// Producer copies what it is given, and reports deliveries by the run.
type Producer struct {
	client  *C.rd_kafka_t
	events  *C.rd_kafka_queue_t
	topics  map[string]*C.rd_kafka_topic_t
	closing atomic.Bool
	served  chan struct{}
}

// NewProducer applies layers of properties in order. Only the given topics can be used.
func NewProducer(layers []map[string]string, topics []string, listener Listener) (*Producer, error) {
	var why reason
	conf := C.rd_kafka_conf_new()
	refuse := func() (*Producer, error) {
		C.rd_kafka_conf_destroy(conf)
		return nil, why.of(kafka.ErrInvalidArg)
	}
	for _, layer := range append(layers, map[string]string{"log.queue": "true"}) {
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			if C.rd_kafka_conf_set(conf, text(name), text(layer[name]), &why[0], C.size_t(len(why))) != 0 {
				return refuse()
			}
		}
	}
	C.rd_kafka_conf_set_events(conf, C.EVENT_REPORT|C.EVENT_LOG|C.EVENT_ERROR)
	C.sluice_forbid_spinning(conf)
	client := C.rd_kafka_new(0, conf, &why[0], C.size_t(len(why)))
	if client == nil {
		return refuse()
	}
	C.rd_kafka_set_log_queue(client, nil)
	p := &Producer{client: client, events: C.rd_kafka_queue_get_main(client), topics: map[string]*C.rd_kafka_topic_t{}, served: make(chan struct{})}
	go p.serve(listener)
	for _, topic := range topics {
		handle := C.rd_kafka_topic_new(client, text(topic), nil)
		if handle == nil {
			p.Close()
			return nil, kafka.NewError(kafka.ErrInvalidArg, "topic "+topic+": its name or its settings are not valid", false)
		}
		p.topics[topic] = handle
	}
	return p, nil
}

func (p *Producer) serve(listener Listener) {
	defer close(p.served)
	reports := make([]C.report_t, 64)
	var batch []Report
	for !p.closing.Load() {
		event := C.rd_kafka_queue_poll(p.events, 1000)
		if event == nil {
			continue
		}
		switch C.rd_kafka_event_type(event) {
		case C.EVENT_REPORT:
			batch = batch[:0]
			for n := len(reports); n == len(reports); {
				n = int(C.sluice_reports(event, &reports[0], C.int(len(reports))))
				for _, r := range reports[:n] {
					batch = append(batch, Report{uint32(r.ticket), int(r.count), int(r.part), int(r.bytes), p.explain(r.err), C.GoString(r.reason)})
				}
			}
			listener.Report(batch)
		case C.EVENT_LOG:
			var facility, line *C.char
			var level C.int
			C.rd_kafka_event_log(event, &facility, &line, &level)
			listener.Log(int(level), C.GoString(line))
		case C.EVENT_ERROR:
			code := kafka.ErrorCode(C.rd_kafka_event_error(event))
			listener.Error(kafka.NewError(code, C.GoString(C.rd_kafka_event_error_string(event)), false))
		}
		C.rd_kafka_event_destroy(event)
	}
}

// explain gives the error of a code, or the fatal error that lies behind it. A broker's
// answer that has stopped a gapless producer is the cause of that, and so stays as it is.
func (p *Producer) explain(code C.int) error {
	if code == 0 {
		return nil
	}
	var why reason
	fatal := kafka.ErrorCode(C.rd_kafka_fatal_error(p.client, &why[0], C.size_t(len(why))))
	isAnswer := kafka.ErrorCode(code) >= kafka.ErrUnknown && kafka.ErrorCode(code) != kafka.ErrOutOfOrderSequenceNumber
	if fatal == kafka.ErrNoError || fatal == kafka.ErrGaplessGuarantee && isAnswer {
		return codeError(code)
	}
	return kafka.NewError(fatal, C.GoString(&why[0]), true)
}

// SetToken gives the token for the next logins.
func (p *Producer) SetToken(token kafka.OAuthBearerToken) error {
	var why reason
	code := C.rd_kafka_oauthbearer_set_token(p.client, text(token.TokenValue), C.int64_t(token.Expiration.UnixMilli()),
		text(token.Principal), nil, 0, &why[0], C.size_t(len(why)))
	if code != 0 {
		return why.of(kafka.ErrorCode(code))
	}
	return nil
}

// TopicSettings asks the brokers for a topic's configuration.
func (p *Producer) TopicSettings(topic string, wait time.Duration) (map[string]string, error) {
	resource, answers := C.rd_kafka_ConfigResource_new(C.RESOURCE_TOPIC, text(topic)), C.rd_kafka_queue_new(p.client)
	defer C.rd_kafka_ConfigResource_destroy(resource)
	defer C.rd_kafka_queue_destroy(answers)
	C.rd_kafka_DescribeConfigs(p.client, &resource, 1, nil, answers)
	event := C.rd_kafka_queue_poll(answers, millis(wait))
	if event == nil {
		return nil, codeError(C.int(kafka.ErrTimedOut))
	}
	defer C.rd_kafka_event_destroy(event)
	if code := C.rd_kafka_event_error(event); code != 0 {
		return nil, codeError(code)
	}
	var count C.size_t
	described := C.rd_kafka_DescribeConfigs_result_resources(C.rd_kafka_event_DescribeConfigs_result(event), &count)
	if count == 0 {
		return nil, codeError(C.int(kafka.ErrUnknownTopicOrPart))
	}
	settings, entries := map[string]string{}, C.rd_kafka_ConfigResource_configs(*described, &count)
	for _, entry := range unsafe.Slice(entries, count) {
		settings[C.GoString(C.rd_kafka_ConfigEntry_name(entry))] = C.GoString(C.rd_kafka_ConfigEntry_value(entry))
	}
	return settings, codeError(C.rd_kafka_ConfigResource_error(*described))
}

// Partitions asks the brokers how many partitions a topic has.
func (p *Producer) Partitions(topic string, wait time.Duration) (int, error) {
	var metadata *C.rd_kafka_metadata_t
	if code := C.rd_kafka_metadata(p.client, 0, p.topics[topic], &metadata, millis(wait)); code != 0 {
		return 0, codeError(code)
	}
	defer C.rd_kafka_metadata_destroy(metadata)
	if metadata.topic_count == 0 {
		return 0, codeError(C.int(kafka.ErrUnknownTopicOrPart))
	}
	return int(metadata.topics.partition_count), codeError(metadata.topics.err)
}

// Records lists messages for one topic. Their values lie in one buffer.
type Records struct {
	list []C.record_t
	keys []byte
	sent int
}

// Add appends the message whose value is from start to end. A nil key is null.
// part comes back in the report of a failure.
func (r *Records) Add(start, end int, key []byte, partition int32, part int) {
	record := C.record_t{start: C.int64_t(start), end: C.int64_t(end), key_len: -1, partition: C.int32_t(partition), part: C.uint32_t(part)}
	if key != nil {
		record.key_start, record.key_len = C.int64_t(len(r.keys)), C.int64_t(len(key))
		r.keys = append(r.keys, key...)
	}
	r.list = append(r.list, record)
}

// Len is the number of messages that are not yet queued.
func (r *Records) Len() int { return len(r.list) - r.sent }

// Part returns the part of one of those messages.
func (r *Records) Part(i int) int { return int(r.list[r.sent+i].part) }

// Reset empties the list and keeps its memory.
func (r *Records) Reset() { *r = Records{list: r.list[:0], keys: r.keys[:0]} }

// Produce queues records, and returns how many. After [kafka.ErrQueueFull],
// another call goes on with the rest.
func (p *Producer) Produce(topic string, r *Records, values []byte, ticket uint32) (int, error) {
	var code C.int
	n := int(C.sluice_produce(p.topics[topic], unsafe.SliceData(r.list[r.sent:]), C.int(r.Len()),
		(*C.char)(address(values)), (*C.char)(address(r.keys)), C.uint32_t(ticket), &code))
	r.sent += n
	return n, p.explain(code)
}

// ProduceOne queues a message with its key and its headers.
func (p *Producer) ProduceOne(topic string, partition int32, value []byte, m codecs.Metadata, ticket uint32, part int) error {
	headers := C.rd_kafka_headers_new(C.size_t(len(m.Headers)))
	for _, h := range m.Headers {
		C.rd_kafka_header_add(headers, text(h.Name), C.ssize_t(len(h.Name)), address(h.Value), C.ssize_t(len(h.Value)))
	}
	return p.explain(C.sluice_produce_one(p.client, p.topics[topic], C.int32_t(partition), address(value), C.size_t(len(value)),
		address(m.Key), C.size_t(len(m.Key)), headers, C.uintptr_t(ticket)<<32|C.uintptr_t(part)))
}

// address is nil only for a nil slice.
func address(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// Purge fails the messages that are not yet sent, and reports whether the listener has heard of all.
func (p *Producer) Purge() bool {
	C.rd_kafka_purge(p.client, C.int(kafka.PurgeQueue|kafka.PurgeNonBlocking))
	return C.rd_kafka_outq_len(p.client) == 0
}

// Close drops what is not yet delivered. The listener hears no more.
func (p *Producer) Close() {
	p.closing.Store(true)
	C.rd_kafka_queue_yield(p.events)
	<-p.served
	C.rd_kafka_purge(p.client, C.int(kafka.PurgeQueue|kafka.PurgeInFlight|kafka.PurgeNonBlocking))
	for _, topic := range p.topics {
		C.rd_kafka_topic_destroy(topic)
	}
	C.rd_kafka_queue_destroy(p.events)
	C.rd_kafka_destroy(p.client)
}

// Init settles whatever an earlier producer with the same transactional id left open. From then
// on a transaction is always open, whose timeout runs only from its first message.
func (p *Producer) Init(wait time.Duration) error {
	return p.begin(C.rd_kafka_init_transactions(p.client, millis(wait)))
}

// begin starts the next transaction, unless the call before it has failed.
func (p *Producer) begin(failure *C.rd_kafka_error_t) error {
	if failure == nil {
		failure = C.rd_kafka_begin_transaction(p.client)
	}
	return take(failure)
}

// Commit ends the transaction with the offsets of a consumer, each of which has metadata.
func (p *Producer) Commit(consumer *kafka.Consumer, offsets []kafka.TopicPartition, wait time.Duration) error {
	client, err := handleOf(consumer)
	if err != nil {
		return err
	}
	group := C.rd_kafka_consumer_group_metadata(client)
	if group != nil {
		defer C.rd_kafka_consumer_group_metadata_destroy(group)
	}
	// A consumer that has lost its partitions has no generation, and the broker would take its offsets unchecked.
	if group == nil || consumer.AssignmentLost() {
		return codeError(C.int(kafka.ErrAssignmentLost))
	}
	list := C.rd_kafka_topic_partition_list_new(C.int(len(offsets)))
	defer C.rd_kafka_topic_partition_list_destroy(list)
	for _, o := range offsets {
		entry := C.rd_kafka_topic_partition_list_add(list, text(*o.Topic), C.int32_t(o.Partition))
		entry.offset = C.int64_t(o.Offset)
		// The list frees it.
		entry.metadata, entry.metadata_size = unsafe.Pointer(C.CString(*o.Metadata)), C.size_t(len(*o.Metadata))
	}
	if err := take(C.rd_kafka_send_offsets_to_transaction(p.client, list, group, millis(wait))); err != nil {
		return err
	}
	return p.begin(C.rd_kafka_commit_transaction(p.client, millis(wait)))
}

// Abort takes back the transaction.
func (p *Producer) Abort(wait time.Duration) error {
	return p.begin(C.rd_kafka_abort_transaction(p.client, millis(wait)))
}

func take(e *C.rd_kafka_error_t) error {
	if e == nil {
		return nil
	}
	defer C.rd_kafka_error_destroy(e)
	return kafka.NewError(kafka.ErrorCode(C.rd_kafka_error_code(e)), C.GoString(C.rd_kafka_error_string(e)), false)
}
