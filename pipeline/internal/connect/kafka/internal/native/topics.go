//go:build cgo && !nokafka

package native

// #include "native.h"
import "C"

import (
	"time"
	"unsafe"
)

// TopicNames asks the brokers for the topics that the client may see.
func (p *Producer) TopicNames(wait time.Duration) (map[string]bool, error) {
	var metadata *C.rd_kafka_metadata_t
	if code := C.rd_kafka_metadata(p.client, 1, nil, &metadata, millis(wait)); code != 0 {
		return nil, codeError(code)
	}
	defer C.rd_kafka_metadata_destroy(metadata)
	names := map[string]bool{}
	for _, topic := range unsafe.Slice(metadata.topics, metadata.topic_count) {
		names[C.GoString(topic.name)] = true
	}
	return names, nil
}
