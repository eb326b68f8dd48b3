//go:build cgo && !nokafka

package native

// #include "native.h"
import "C"

import (
	"errors"
	"iter"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// fetchSlots is small enough for a fetch to stay in the cache until it is freed, and
// for the call to return before Go gives its processor to another thread.
const fetchSlots = 24

// Queue takes the messages of chosen partitions away from a consumer's Poll,
// which is left with rebalances and errors. While nobody reads the queue,
// fetching stops at the consumer's prefetch limits. One goroutine uses it.
type Queue struct {
	client *C.rd_kafka_t
	queue  *C.rd_kafka_queue_t
	slots  [fetchSlots]Message
	held   int
}

// NewQueue returns a queue that must be closed before the consumer.
func NewQueue(consumer *kafka.Consumer) (*Queue, error) {
	client, err := handleOf(consumer)
	if err != nil {
		return nil, err
	}
	return &Queue{client: client, queue: C.rd_kafka_queue_new(client)}, nil
}

// handleOf returns librdkafka's own client, which confluent-kafka-go does not export.
func handleOf(consumer *kafka.Consumer) (*C.rd_kafka_t, error) {
	field := reflect.ValueOf(consumer).Elem()
	for _, name := range []string{"handle", "rk"} {
		if field.Kind() == reflect.Struct {
			field = field.FieldByName(name)
		}
	}
	if field.Kind() == reflect.Pointer && !field.IsNil() {
		if client := (*C.rd_kafka_t)(field.UnsafePointer()); C.GoString(C.rd_kafka_name(client)) == consumer.String() {
			return client, nil
		}
	}
	return nil, errors.New("this build has a version of confluent-kafka-go that Sluice cannot use")
}

// Attach directs a partition to the queue. Call it before each assignment.
func (q *Queue) Attach(topic string, partition int32) error {
	source := C.rd_kafka_queue_get_partition(q.client, text(topic), C.int32_t(partition))
	if source == nil {
		return codeError(C.int(kafka.ErrUnknownPartition))
	}
	C.rd_kafka_queue_forward(source, q.queue)
	C.rd_kafka_queue_destroy(source)
	return nil
}

// Fetch returns some of the messages that are there, and waits only if there are
// none. It stops at the message that reaches maxBytes, or up to three later if it takes
// headers to do so. Those count only with headers, which also makes them cheaper to ask for.
// The messages and all that they point to are valid until the next call.
func (q *Queue) Fetch(limit, maxBytes int, wait time.Duration, headers bool) []Message {
	q.held = int(C.sluice_fetch(q.queue, &q.slots[0].c, C.int(q.held), C.int(min(limit, fetchSlots)), C.size_t(maxBytes), millis(wait), C.bool(headers)))
	return q.slots[:q.held]
}

// Len counts the messages that wait for Fetch.
func (q *Queue) Len() int { return int(C.rd_kafka_queue_length(q.queue)) }

// Drain drops all that is there.
func (q *Queue) Drain() {
	for len(q.Fetch(fetchSlots, math.MaxInt32, 0, false)) > 0 {
		continue
	}
}

// Close frees the queue and what it holds.
func (q *Queue) Close() {
	q.Fetch(0, 0, 0, false)
	C.rd_kafka_queue_destroy(q.queue)
}

// Message is a record of a partition, or news of it if Code is not zero.
type Message struct{ c C.fetched_t }

// Source is equal for messages of one partition, within one call of Fetch.
type Source struct {
	name      *C.char
	Partition int32
}

// Topic returns the name of the topic.
func (s Source) Topic() string { return C.GoString(s.name) }

// Source says where the message is from.
func (m *Message) Source() Source { return Source{m.c.name, int32(m.c.message.partition)} }

// Code is the error, or [kafka.ErrPartitionEOF]. Value then describes it.
func (m *Message) Code() kafka.ErrorCode { return kafka.ErrorCode(m.c.message.err) }

// Offset is the message's, or the end of the partition.
func (m *Message) Offset() int64 { return int64(m.c.message.offset) }

// Millis is the timestamp, or -1.
func (m *Message) Millis() int64 { return int64(m.c.time) }

// Key is nil for a null key.
func (m *Message) Key() []byte { return view(m.c.message.key, m.c.message.key_len) }

// Value is nil for a tombstone.
func (m *Message) Value() []byte { return view(m.c.message.value, m.c.message.value_len) }

// Headers yields names and values in order. A null value is nil.
func (m *Message) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		if !m.c.listed {
			C.sluice_list_headers(&m.c)
		}
		for _, h := range unsafe.Slice(m.c.headers, m.c.header_count) {
			if !yield(view(unsafe.Pointer(h.name), h.name_len), view(h.value, h.value_len)) {
				return
			}
		}
	}
}

// text is for a call that copies the string or does not keep it.
func text(s string) *C.char { return (*C.char)(address(append([]byte(s), 0))) }

func view(p unsafe.Pointer, n C.size_t) []byte { return unsafe.Slice((*byte)(p), n) }

func millis(d time.Duration) C.int { return C.int(min(max(d.Milliseconds(), 0), 1<<30)) }

func codeError(code C.int) error {
	if code == 0 {
		return nil
	}
	return kafka.NewError(kafka.ErrorCode(code), C.GoString(C.rd_kafka_err2str(code)), false)
}
