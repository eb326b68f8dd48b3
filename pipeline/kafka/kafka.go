// Package kafka says whether this build has the Kafka client. To read topics, use package stream.
package kafka

import "github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"

// Available is false in a build without cgo, or with the nokafka tag.
const Available = kafka.Available
