// Package spec declares what users tell the server and what it tells them. The
// same types are the API's bodies, the store's records and the entries of an apply
// file. Their doc tags are the descriptions in the OpenAPI document.
package spec

import (
	"reflect"

	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
)

// Tenant is the admin's definition of a team.
type Tenant struct {
	Name        string  `json:"name"`
	Quotas      Quotas  `json:"quotas,omitzero"`
	Grants      []Grant `json:"grants,omitempty" doc:"The connections that the tenant may use."`
	AllowModels bool    `json:"allow_models,omitempty" doc:"Lets rules load ONNX models, which run as native code."`
}

// Quotas bound what a tenant can take. Zero stands for the default. The usual max, 2^50,
// keeps sums and durations far from overflow. One that is summed has a use as well as a limit.
type Quotas struct {
	Jobs              int64 `json:"jobs,omitempty" is:"summed" default:"5000" min:"1" max:"1125899906842624" doc:"Jobs, and as many streams."`
	PluginMemoryBytes int64 `json:"plugin_memory_bytes,omitempty" is:"summed" default:"4294967296" min:"1" max:"1125899906842624" doc:"Memory of all plugin instances together."`
	FuelPerRow        int64 `json:"fuel_per_row,omitempty" default:"20000000" min:"1" max:"1125899906842624" doc:"The most that a rule file may give a plugin for a row."`
	FuelPerByte       int64 `json:"fuel_per_byte,omitempty" default:"1000000" min:"1" max:"1125899906842624" doc:"The most that a rule file may give a plugin for a byte of arguments."`
	BufferedBytes     int64 `json:"buffered_bytes,omitempty" is:"summed" default:"268435456" min:"1" max:"1125899906842624" doc:"Events that are read and not yet delivered."`
	WindowBytes       int64 `json:"window_bytes,omitempty" is:"summed" default:"2147483648" min:"1" max:"1125899906842624" doc:"State of windows and de-duplication."`
	UploadBytes       int64 `json:"upload_bytes,omitempty" default:"268435456" min:"1" max:"1073741824" doc:"One uploaded file."`
	CompileMillis     int64 `json:"compile_millis,omitempty" default:"60000" min:"1" max:"86400000" doc:"Time to load one rule set with its plugins."`
	Rules             int64 `json:"rules,omitempty" is:"summed" default:"1000000" min:"1" max:"1125899906842624" doc:"Loaded rules, over all jobs."`
	LookupEntries     int64 `json:"lookup_entries,omitempty" is:"summed" default:"50000000" min:"1" max:"1125899906842624" doc:"Loaded entries of lookups, over all jobs."`
	DiskBytes         int64 `json:"disk_bytes,omitempty" is:"summed" default:"17179869184" min:"1" max:"1125899906842624" doc:"Files, revisions, pushed events and MQTT messages, kept dead letters, checkpoints, and what file sinks have written."`
	EventsPerSecond   int64 `json:"events_per_second,omitempty" is:"summed" default:"5000000" min:"1" max:"1000000000" doc:"Events read by all streams, pushed, or evaluated inline."`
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

// Format says how messages are decoded. Here SchemaRegistry names a connection, and Schema
// and Descriptor name uploaded files.
type Format input.Options

// Retag implements [settings.Retagger]. Trusted Arrow input could crash the other tenants' server.
func (Format) Retag() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{
		"Input":           `enum:"@message-formats" doc:"By default what the schema, descriptor or registry is for, and else JSON."`,
		"Format":          `enum:"json,avro" doc:"The encoding of Debezium's envelopes. By default it follows the schema or registry."`,
		"ArrowValidation": `default:"full" enum:"full,structural" help:"{LEVEL} of checks on Arrow input: %s (default: full)"`,
		"Schema":          `doc:"An uploaded Avro schema."`,
		"Descriptor":      `doc:"An uploaded Protobuf descriptor set or .proto file."`,
	}
}

// Job is streams in, a rule set, and sinks out.
type Job struct {
	Name    string   `json:"name"`
	Streams []string `json:"streams,omitempty" doc:"With none, the job only answers inline calls."`
	engine.Settings
	Sinks  []connect.SinkDefinition `json:"sinks,omitempty"`
	Buffer Buffer                   `json:"buffer,omitzero"`
}

// AllSinks returns the job's sinks, each [connect.SinkDefinition.Split] by its routes.
func (j Job) AllSinks() (all []connect.SinkDefinition) {
	for _, sink := range j.Sinks {
		all = append(all, sink.Split()...)
	}
	return all
}

// Buffer bounds what waits for a job.
type Buffer struct {
	Bytes    int64  `json:"bytes,omitempty"`
	WhenFull string `json:"when_full,omitempty" enum:"block,drop" doc:"block (the default) holds the source back; drop counts every message that it loses."`
}
