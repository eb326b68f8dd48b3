// Package connect reads the types of time that Kafka Connect and Debezium name
// in their schemas, which mean the same in JSON and in Avro.
package connect

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// Form is how a time is stored.
type Form uint8

// A time is a count of days or of its unit, ISO 8601 text, or a struct of its [Parts].
const (
	Count Form = iota
	Text
	Struct
)

// TimeType is a named type of time.
type TimeType struct {
	Kind scalar.TimeKind
	Form Form
	// Unit is that of a count. A day is printed as a count of seconds.
	Unit arrow.TimeUnit
}

const (
	connectPrefix, debeziumPrefix = "org.apache.kafka.connect.data.", "io.debezium.time."

	milli, micro, nano = arrow.Millisecond, arrow.Microsecond, arrow.Nanosecond
)

var timeTypes = map[string]TimeType{
	connectPrefix + "Date":      {scalar.Day, Count, arrow.Second},
	connectPrefix + "Time":      {scalar.TimeOfDay, Count, milli},
	connectPrefix + "Timestamp": {scalar.Instant, Count, milli},

	debeziumPrefix + "Date":           {scalar.Day, Count, arrow.Second},
	debeziumPrefix + "Time":           {scalar.TimeOfDay, Count, milli},
	debeziumPrefix + "MicroTime":      {scalar.TimeOfDay, Count, micro},
	debeziumPrefix + "NanoTime":       {scalar.TimeOfDay, Count, nano},
	debeziumPrefix + "Timestamp":      {scalar.WallClock, Count, milli},
	debeziumPrefix + "MicroTimestamp": {scalar.WallClock, Count, micro},
	debeziumPrefix + "NanoTimestamp":  {scalar.WallClock, Count, nano},
	debeziumPrefix + "MicroDuration":  {scalar.Duration, Count, micro},
	debeziumPrefix + "NanoDuration":   {scalar.Duration, Count, nano},

	// Debezium ends the first three with a Z, though their columns have no zone.
	debeziumPrefix + "IsoDate":        {scalar.Day, Text, arrow.Second},
	debeziumPrefix + "IsoTime":        {scalar.TimeOfDay, Text, nano},
	debeziumPrefix + "IsoTimestamp":   {scalar.WallClock, Text, micro},
	debeziumPrefix + "ZonedTimestamp": {scalar.Instant, Text, micro},

	debeziumPrefix + "StructuredDate":           {scalar.Day, Struct, arrow.Second},
	debeziumPrefix + "StructuredTime":           {scalar.TimeOfDay, Struct, nano},
	debeziumPrefix + "StructuredZonedTime":      {scalar.TimeOfDay, Struct, nano},
	debeziumPrefix + "StructuredTimestamp":      {scalar.WallClock, Struct, micro},
	debeziumPrefix + "StructuredZonedTimestamp": {scalar.Instant, Struct, micro},
	debeziumPrefix + "StructuredDuration":       {scalar.Duration, Struct, micro},
}

// FromDebezium reports whether the text of a schema is that of a change event.
func FromDebezium(schema string) bool { return strings.Contains(schema, `"io.debezium.connector.`) }

// TimeTypeOf returns the type that a schema names, if it is one of time.
// fromDebezium is what [FromDebezium] says of the whole schema.
func TimeTypeOf(name string, fromDebezium bool) (TimeType, bool) {
	// The name of a structured type may go on with its precision and its column.
	if strings.HasPrefix(name, debeziumPrefix+"Structured") {
		name, _, _ = strings.Cut(name, "SourceColumn")
		name, _, _ = strings.Cut(name, "Precision")
	}
	t, ok := timeTypes[name]
	// Debezium gives Connect's Timestamp only to columns that have no zone.
	if fromDebezium && name == connectPrefix+"Timestamp" {
		t.Kind = scalar.WallClock
	}
	return t, ok
}

// PostgreSQL's driver has these counts for infinity and -infinity. Debezium passes
// them on in the column's unit, or reads them as microseconds and converts them.
const driverInfinity, driverNegativeInfinity = 9_223_372_036_825_200_000, -9_223_372_036_832_400_000

// FromCount returns the time that a count stands for.
func (t TimeType) FromCount(count int64) scalar.Time {
	switch {
	case t.Kind == scalar.Day:
		return dayOf(count)
	case t.Kind >= scalar.TimeOfDay:
		return scalar.TimeOf(t.Kind, count, t.Unit)
	case count >= driverInfinity || count <= driverNegativeInfinity:
		return scalar.Infinity(t.Kind, count)
	}
	return bounded(scalar.TimeOf(t.Kind, count, t.Unit))
}

// dayOf knows the counts of days that Debezium writes for infinite dates. They
// have overflowed 32 bits, so all are negative, and some vary by a day with the
// connector's zone.
func dayOf(days int64) scalar.Time {
	switch days {
	case -2_147_472_692, -622_191_234, -622_191_233:
		return scalar.Infinity(scalar.Day, 1)
	case -2_147_472_691, -625_821_272, -625_821_271:
		return scalar.Infinity(scalar.Day, -1)
	}
	if days != int64(int32(days)) {
		return scalar.Infinity(scalar.Day, days)
	}
	return scalar.Time{Kind: scalar.Day, Seconds: days * scalar.SecondsPerDay}
}

// bounded returns a day or a timestamp, or the infinity that it stands for.
func bounded(t scalar.Time) scalar.Time {
	switch {
	case t.Kind == scalar.Day:
		return dayOf(t.Seconds / scalar.SecondsPerDay)
	case t.Seconds >= driverInfinity/1_000_000 || t.Seconds <= driverNegativeInfinity/1_000_000:
		return scalar.Infinity(t.Kind, t.Seconds)
	}
	return t
}
