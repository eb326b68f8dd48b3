// Package native calls the librdkafka that confluent-kafka-go links in, where
// that client would cost a cgo call and several Go objects for each message.
package native
