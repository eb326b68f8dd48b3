package connect

import (
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/output"
)

// The types that code outside their connectors names.
const (
	Kafka    = "kafka"
	MQTT     = "mqtt"
	HTTP     = "http"
	File     = "file"
	Memory   = "memory"
	Webhook  = "webhook"
	Registry = "registry"
)

// Connection is the admin's definition of something outside the server.
type Connection struct {
	Name     string            `json:"name"`
	Type     string            `json:"type" enum:"@connections"`
	Address  string            `json:"address" doc:"Kafka's brokers, a URL, or a folder."`
	Settings map[string]string `json:"settings,omitempty" doc:"Properties of librdkafka, or the settings of the type."`
	Secrets  map[string]string `json:"secrets,omitempty" doc:"More settings, which are never shown again. Reading gives their names with empty values, and an empty value keeps the stored one."`
}

// SourceDefinition says where events come from.
type SourceDefinition struct {
	Type       string `json:"type" enum:"@sources"`
	Connection string `json:"connection,omitempty"`
	Topic      string `json:"topic,omitempty"`
	Path       string `json:"path,omitempty" doc:"The file to follow, within the connection's folder."`
	QoS        *int   `json:"qos,omitempty" doc:"0, 1 (the default) or 2."`
	From       string `json:"from,omitempty" enum:"earliest,latest" doc:"Where a new job starts. Without it that is earliest, or on a shared stream that is being read, where the other jobs are."`
	MaxBytes   int64  `json:"max_bytes,omitempty" doc:"How much may wait for the slowest job before pushes get 429, or the broker is left unread."`
}

// SinkDefinition says where decisions go.
type SinkDefinition struct {
	Type       string `json:"type" enum:"@sinks"`
	Connection string `json:"connection,omitempty"`
	Topic      string `json:"topic,omitempty"`
	Path       string `json:"path,omitempty" doc:"A file within the connection's folder, or a path below its URL."`
	QoS        *int   `json:"qos,omitempty" doc:"0, 1 (the default) or 2."`
	// The topic, the path, the key and Body are templates; see [Connector.Output].
	Body        string `json:"body,omitempty" doc:"A template of what is sent for each decision, in which {field} stands for a value, as it may in topic, path and key."`
	ContentType string `json:"content_type,omitempty" doc:"That of body: application/json (the default), application/x-www-form-urlencoded or text/plain."`
	output.Options
	DeadLetters bool `json:"dead_letters,omitempty" doc:"Sends dead letters in place of decisions. Without such a sink the server keeps them."`
}

// Split returns the sink without its routes, and then a sink for each other topic that they name.
func (s SinkDefinition) Split() []SinkDefinition {
	routes := s.Routes
	s.Routes = nil
	sinks := []SinkDefinition{s}
	for _, label := range slices.Sorted(maps.Keys(routes)) {
		if routes[label] == s.Topic || !s.Passes(label) {
			continue
		}
		i := slices.IndexFunc(sinks, func(other SinkDefinition) bool { return other.Topic == routes[label] })
		if i < 0 {
			i, sinks = len(sinks), append(sinks, s)
			sinks[i].Topic, sinks[i].Only = routes[label], nil
		}
		sinks[0].Except, sinks[i].Only = append(sinks[0].Except, label), append(sinks[i].Only, label)
	}
	return sinks
}

// Properties returns the settings and the secrets together.
func (c Connection) Properties() map[string]string {
	all := map[string]string{}
	maps.Copy(all, c.Settings)
	maps.Copy(all, c.Secrets)
	return all
}
