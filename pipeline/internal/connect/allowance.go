package connect

// Allowance is a reader's part of a memory budget that it shares with others. It
// covers the messages that its client has fetched and the reader has yet to hand over.
type Allowance interface {
	// Sizes returns about how many bytes the reader may fetch ahead, and put in one batch.
	Sizes() (prefetch, batch int64)
	// Start reports whether a reader that holds nothing may fetch. The reader asks until it may.
	Start() bool
	// Hold counts what the reader holds. If the result is false, which it never is for
	// CaughtUp and Fetching, nothing is counted: the reader drops it all and waits for Start.
	Hold(bytes int64, activity Activity) bool
	// Close ends the counting.
	Close()
}

// Activity is what a reader is doing when it reports to its [Allowance].
type Activity int

const (
	// CaughtUp is wanting nothing, as at the end of every partition.
	CaughtUp Activity = iota
	// Fetching is waiting for messages that the brokers have.
	Fetching
	// Delivering is handing over a batch.
	Delivering
	// Stalled is not being asked for messages.
	Stalled
)
