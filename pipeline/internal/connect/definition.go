package connect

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
	Type     string            `json:"type"`
	Address  string            `json:"address" doc:"Kafka's brokers, a URL, or a folder."`
	Settings map[string]string `json:"settings,omitempty" doc:"Properties of librdkafka, or the settings of the type."`
	Secrets  map[string]string `json:"secrets,omitempty" doc:"More settings, which are never shown again. Reading gives their names with empty values, and an empty value keeps the stored one."`
}

// SourceDefinition says where events come from.
type SourceDefinition struct {
	Type       string `json:"type"`
	Connection string `json:"connection,omitempty"`
	Topic      string `json:"topic,omitempty"`
	Path       string `json:"path,omitempty" doc:"The file to follow, within the connection's folder."`
	QoS        *int   `json:"qos,omitempty" doc:"0, 1 (the default) or 2."`
	From       string `json:"from,omitempty" enum:"earliest,latest" doc:"Where a new job starts. Without it that is earliest, or on a shared stream that is being read, where the other jobs are."`
	MaxBytes   int64  `json:"max_bytes,omitempty" doc:"How much may wait for the slowest job before pushes get 429, or the broker is left unread."`
}

// SinkDefinition says where decisions go.
type SinkDefinition struct {
	Type         string   `json:"type"`
	Connection   string   `json:"connection,omitempty"`
	Topic        string   `json:"topic,omitempty"`
	Path         string   `json:"path,omitempty" doc:"A file within the connection's folder, or a path below its URL."`
	QoS          *int     `json:"qos,omitempty" doc:"0, 1 (the default) or 2."`
	Only         []string `json:"only,omitempty" doc:"The decisions to send. The default is all."`
	Keep         []string `json:"keep,omitempty" doc:"The fields of the event to copy, or *."`
	MatchedRules bool     `json:"matched_rules,omitempty"`
	DeadLetters  bool     `json:"dead_letters,omitempty" doc:"Sends dead letters in place of decisions. Without such a sink the server keeps them."`
}
