// Package spec declares what users tell the server and what it tells them. The
// same types are the API's bodies, the store's records and the entries of an apply
// file. Their doc tags are the descriptions in the OpenAPI document.
package spec

import "github.com/sluice-rules/sluice/pipeline/internal/connect"

// Tenant is the admin's definition of a team.
type Tenant struct {
	Name        string  `json:"name"`
	Quotas      Quotas  `json:"quotas,omitzero"`
	Grants      []Grant `json:"grants,omitempty" doc:"The connections that the tenant may use."`
	AllowModels bool    `json:"allow_models,omitempty" doc:"Lets rules load ONNX models, which run as native code."`
}

// Quotas bound what a tenant can take. Zero stands for the default.
type Quotas struct {
	Jobs              int64 `json:"jobs,omitempty" doc:"Jobs, and as many streams."`
	PluginMemoryBytes int64 `json:"plugin_memory_bytes,omitempty" doc:"Memory of all plugin instances together."`
	FuelPerRow        int64 `json:"fuel_per_row,omitempty" doc:"The most that a rule file may give a plugin for a row."`
	FuelPerByte       int64 `json:"fuel_per_byte,omitempty" doc:"The most that a rule file may give a plugin for a byte of arguments."`
	BufferedBytes     int64 `json:"buffered_bytes,omitempty" doc:"Events that are read and not yet delivered."`
	WindowBytes       int64 `json:"window_bytes,omitempty" doc:"State of windows and de-duplication."`
	UploadBytes       int64 `json:"upload_bytes,omitempty" doc:"One uploaded file."`
	CompileMillis     int64 `json:"compile_millis,omitempty" doc:"Time to load one rule set with its plugins."`
	Rules             int64 `json:"rules,omitempty" doc:"Loaded rules, over all jobs."`
	LookupEntries     int64 `json:"lookup_entries,omitempty" doc:"Loaded entries of lookups, over all jobs."`
	DiskBytes         int64 `json:"disk_bytes,omitempty" doc:"Files, revisions, pushed events and MQTT messages, kept dead letters, checkpoints, and what file sinks have written."`
	EventsPerSecond   int64 `json:"events_per_second,omitempty" doc:"Events read by all streams, pushed, or evaluated inline."`
}

// Grant lets a tenant use a connection.
type Grant struct {
	Connection string `json:"connection"`
	Prefix     string `json:"prefix,omitempty" doc:"What every topic or path of the tenant must start with."`
}

// Stream is a source and a format.
type Stream struct {
	Name   string                   `json:"name"`
	Source connect.SourceDefinition `json:"source"`
	Format Format                   `json:"format,omitzero"`
	Shared bool                     `json:"shared,omitempty" doc:"Reads and decodes once for all jobs. HTTP and memory streams always do."`
}

// Format says how messages are decoded.
type Format struct {
	Type       string   `json:"type,omitempty" doc:"json (the default), avro, protobuf, debezium, arrow, csv and so on."`
	Schema     string   `json:"schema,omitempty" doc:"An uploaded Avro schema."`
	Descriptor string   `json:"descriptor,omitempty" doc:"An uploaded Protobuf descriptor set or .proto file."`
	Message    string   `json:"message,omitempty" doc:"The Protobuf message type."`
	Framing    string   `json:"framing,omitempty" enum:"none,confluent"`
	Registry   string   `json:"registry,omitempty" doc:"A connection to a schema registry."`
	Records    string   `json:"records,omitempty" doc:"The path of the array of events in each JSON object, such as Records or data.items."`
	OpField    string   `json:"op_field,omitempty" doc:"The field that takes Debezium's operation."`
	Columns    []string `json:"columns,omitempty" doc:"The names of CSV columns."`
	Encoding   string   `json:"encoding,omitempty" doc:"The encoding of CSV or text, such as windows-1252. The default is UTF-8."`
	Separator  string   `json:"separator,omitempty" doc:"The character between CSV cells, or tab."`
	Decimal    string   `json:"decimal,omitempty" doc:"The decimal mark of CSV, a point or a comma."`
	DateOrder  string   `json:"date_order,omitempty" enum:"dmy,mdy" doc:"The order of CSV dates such as 01/02/2026."`
	Escape     string   `json:"escape,omitempty" enum:"quote,backslash,none" doc:"How CSV cells hold separators and line breaks."`
	Totals     string   `json:"totals,omitempty" enum:"skip,keep" doc:"What becomes of a last CSV row that looks like totals."`
}

// Job is streams in, a rule set, and sinks out.
type Job struct {
	Name             string                   `json:"name"`
	Streams          []string                 `json:"streams,omitempty" doc:"With none, the job only answers inline calls."`
	Rules            string                   `json:"rules" doc:"An uploaded rule file. The paths in it name other uploaded files."`
	Models           map[string]string        `json:"models,omitempty" doc:"Uploaded ONNX files, by the name that rules use."`
	Sinks            []connect.SinkDefinition `json:"sinks,omitempty"`
	Buffer           Buffer                   `json:"buffer,omitzero"`
	TypeMismatchMode string                   `json:"type_mismatch_mode,omitempty" enum:"coerce,null_on_type_error,dead_letter,hard_fail_type"`
	DedupeKeys       []string                 `json:"dedupe_keys,omitempty"`
	DedupeTTLSeconds int64                    `json:"dedupe_ttl_seconds,omitempty"`
}

// Buffer bounds what waits for a job.
type Buffer struct {
	Bytes    int64  `json:"bytes,omitempty"`
	WhenFull string `json:"when_full,omitempty" enum:"block,drop" doc:"block (the default) holds the source back; drop counts every message that it loses."`
}
