package spec

import (
	"encoding/json"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
)

// The states of a job. Only Running and Stopped can be expected.
const (
	Running  = "running"
	Stopped  = "stopped"
	Starting = "starting"
	Stopping = "stopping"
	Failed   = "failed"
)

// JobInfo is a job's definition, as of the revision in force, with its status.
type JobInfo struct {
	Job
	Status JobStatus `json:"status"`
}

// JobStatus says what a job is doing.
type JobStatus struct {
	Expected       string         `json:"expected_status" enum:"running,stopped"`
	Runtime        string         `json:"runtime_status" enum:"starting,running,stopping,stopped,failed"`
	Since          time.Time      `json:"since,omitzero"`
	Revision       int            `json:"revision" doc:"The revision in force."`
	LatestRevision int            `json:"latest_revision"`
	UpdateError    string         `json:"update_error,omitempty" doc:"Why the latest revision is not in force."`
	LastError      string         `json:"last_error,omitempty"`
	LastErrorAt    time.Time      `json:"last_error_at,omitzero"`
	Restarts       int64          `json:"restarts"`
	RetryAt        time.Time      `json:"retry_at,omitzero" doc:"When a failed job starts again."`
	Counters       Counters       `json:"counters"`
	Inputs         []InputStatus  `json:"inputs,omitempty"`
	Windows        []WindowStatus `json:"windows,omitempty"`
	Shadow         *ShadowStatus  `json:"shadow,omitempty"`
	Warnings       []string       `json:"warnings,omitempty" doc:"Mismatched fields, failing plugins and the like."`
	// Stats is all that Counters is taken from. It is for the metrics.
	Stats pipeline.Stats `json:"-"`
}

// Counters count from the server's start. Records is Decided + Rejected + Duplicates.
type Counters struct {
	Records     int64            `json:"records"`
	Decided     int64            `json:"decided"`
	Matched     int64            `json:"matched"`
	Rejected    int64            `json:"rejected" doc:"Dead letters."`
	Duplicates  int64            `json:"duplicates"`
	Undelivered int64            `json:"undelivered" doc:"Decisions that a sink can never take, and that became dead letters."`
	Skipped     int64            `json:"skipped" doc:"Blank lines, tombstones and the like."`
	Dropped     int64            `json:"dropped" doc:"Messages lost to a full buffer that drops."`
	Inline      int64            `json:"inline" doc:"The records that came through evaluate."`
	Timers      int64            `json:"timers,omitempty" doc:"Decisions of absent rules, which are no records."`
	OpenWaits   int64            `json:"open_waits,omitempty" doc:"The waits of absent rules that are open now."`
	LateExpects int64            `json:"late_expects,omitempty" doc:"Records that would have closed a wait, but came after its timer."`
	Suppressed  int64            `json:"suppressed,omitempty" doc:"Matches that suppress took away."`
	Decisions   map[string]int64 `json:"decisions,omitempty"`
	RuleMatches map[string]int64 `json:"rule_matches,omitempty"`
}

// InputStatus is a job's place in one stream.
type InputStatus struct {
	Stream        string          `json:"stream"`
	State         string          `json:"state" enum:"attached,catching_up,detached"`
	Position      map[int32]int64 `json:"position,omitempty" doc:"The next offset, by partition."`
	Lag           map[int32]int64 `json:"lag,omitempty" doc:"The offsets that the job has yet to finish, by partition, where the source tells."`
	BufferedBytes int64           `json:"buffered_bytes"`
	Gaps          []Gap           `json:"gaps,omitempty" doc:"The latest stretches that the job missed."`
}

// Gap is a stretch of a stream that a job missed and cannot read again.
type Gap struct {
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero" doc:"Missing while the gap is still open."`
	Messages int64     `json:"messages" doc:"Those that the server knows of."`
	Reason   string    `json:"reason"`
}

// WindowStatus describes one window of a job's streams.
type WindowStatus struct {
	Rule           string   `json:"rule,omitempty"`
	Function       string   `json:"function"`
	Entity         []string `json:"entity"`
	Seconds        int64    `json:"seconds"`
	Entities       int64    `json:"entities"`
	Bytes          int64    `json:"bytes"`
	WarmingSeconds int64    `json:"warming_seconds" doc:"While above 0, the window may count too little."`
}

// ShadowStatus compares a candidate revision with the one in force.
type ShadowStatus struct {
	Revision      int      `json:"revision"`
	Compared      int64    `json:"compared"`
	Disagreements int64    `json:"disagreements"`
	Changes       []Change `json:"changes,omitempty"`
	Timers        int64    `json:"timers,omitempty" doc:"The timers of the revision in force, since the comparison began."`
	ShadowTimers  int64    `json:"shadow_timers,omitempty" doc:"The timers that the shadow revision would have sent."`
}

// Change counts the records that the candidate decides in another way.
type Change struct {
	From  string `json:"from"`
	To    string `json:"to" doc:"A decision, or REJECTED."`
	Count int64  `json:"count"`
}

// StreamInfo is a stream with its status.
type StreamInfo struct {
	Stream
	Status StreamStatus `json:"status"`
}

// StreamStatus says what a stream is doing.
type StreamStatus struct {
	Reading   bool     `json:"reading"`
	Jobs      []string `json:"jobs" doc:"The jobs that name the stream."`
	Messages  int64    `json:"messages"`
	Bytes     int64    `json:"bytes"`
	LastError string   `json:"last_error,omitempty"`
}

// Revision is one update of a job.
type Revision struct {
	Number  int               `json:"number"`
	Created time.Time         `json:"created"`
	By      string            `json:"by,omitempty" doc:"The name or id of the token."`
	State   string            `json:"state" enum:"pending,active,shadow,superseded,failed"`
	Error   string            `json:"error,omitempty"`
	Note    string            `json:"note,omitempty" doc:"Such as the revision that this one restores."`
	Job     Job               `json:"job"`
	Files   map[string]string `json:"files,omitempty" doc:"The SHA-256 of each file that the rules were loaded from."`
}

// FileInfo describes an uploaded file.
type FileInfo struct {
	Name     string    `json:"name"`
	Bytes    int64     `json:"bytes"`
	SHA256   string    `json:"sha256"`
	Uploaded time.Time `json:"uploaded"`
}

// TenantInfo is a tenant, with the defaults filled in, and what it uses.
type TenantInfo struct {
	Tenant
	Usage  Quotas   `json:"usage" doc:"For the quotas that add up."`
	Damage []string `json:"damage,omitempty" doc:"What is damaged in the tenant's stored state, and how to recover."`
}

// The roles of tokens. Deploy may also do what Read and Ingest may.
const (
	Admin  = "admin"
	Deploy = "deploy"
	Ingest = "ingest"
	Read   = "read"
)

// Token describes a bearer token.
type Token struct {
	ID      string    `json:"id,omitempty"`
	Tenant  string    `json:"tenant,omitempty" doc:"Empty for the admin."`
	Role    string    `json:"role" enum:"admin,deploy,ingest,read"`
	Name    string    `json:"name,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Secret  string    `json:"token,omitempty" doc:"Shown only when the token is made."`
}

// Decision is the answer for one record.
type Decision struct {
	Row              int64           `json:"row"`
	Matched          bool            `json:"matched"`
	Decision         string          `json:"decision,omitempty" doc:"Missing when the record was rejected or is a duplicate."`
	Score            float64         `json:"score"`
	RiskBand         string          `json:"risk_band,omitempty"`
	WinningRuleID    string          `json:"winning_rule_id,omitempty"`
	MatchedRules     []string        `json:"matched_rules,omitempty"`
	FailedRules      []string        `json:"failed_rules,omitempty" doc:"The rules that depend on a plugin or model that failed."`
	LateRules        []string        `json:"late_rules,omitempty" doc:"The rules that are unknown because their windows' history is gone."`
	MismatchedFields []string        `json:"mismatched_fields,omitempty" doc:"The fields whose values could not be read."`
	Values           json.RawMessage `json:"values,omitempty" doc:"An object with the rule file's outputs, in which null is unknown."`
	Timer            bool            `json:"timer,omitempty" doc:"The record opened a wait that has run out. Its event has only the fields that sinks keep."`
	Duplicate        bool            `json:"duplicate,omitempty"`
	Error            *Fault          `json:"error,omitempty"`
}

// Fault says why a record got no decision.
type Fault struct {
	Code   string `json:"code"`
	Field  string `json:"field,omitempty"`
	Reason string `json:"reason"`
}

// Evaluation is the reply to an inline call: an entry for each record, in order.
type Evaluation struct {
	Revision  int        `json:"revision"`
	Decisions []Decision `json:"decisions"`
}

// Recent is a sampled decision or a dead letter, with its event.
type Recent struct {
	Decision
	Time      time.Time       `json:"time"`
	Revision  int             `json:"revision"`
	Origin    string          `json:"origin" doc:"Where the record came from."`
	Event     json.RawMessage `json:"event,omitempty"`
	Text      string          `json:"text,omitempty" doc:"The start of a record that is unreadable or too long to keep."`
	Candidate string          `json:"candidate,omitempty" doc:"The shadow revision's decision, where it differs."`
}

// Rate is what a job did in one second.
type Rate struct {
	Time      time.Time        `json:"time"`
	Records   int64            `json:"records"`
	Rejected  int64            `json:"rejected"`
	Decisions map[string]int64 `json:"decisions,omitempty"`
}

// LogLine is a line of a job's log.
type LogLine struct {
	Sequence int64     `json:"sequence"`
	Time     time.Time `json:"time"`
	Level    string    `json:"level"`
	Message  string    `json:"message"`
}

// Trial is a rule file and an event to try in the playground.
type Trial struct {
	Rules string          `json:"rules" doc:"The text of a rule file. Its paths name uploaded files."`
	Path  string          `json:"path,omitempty" doc:"The uploaded name that the text stands in for, to which its paths are relative."`
	Event json.RawMessage `json:"event"`
}
