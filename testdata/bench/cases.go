package main

import "strconv"

// benchCase is a job that Sluice and some of its peers all do.
type benchCase struct {
	name   string
	format format
	rules  string
	output output
	peers  []*program
	// times, if above 1, makes a case about memory: Sluice alone reads the events
	// that many times over, and is checked against what the peers make of them once.
	times int
}

// slowPeers says that a peer takes minutes, and so runs once on each number of cores.
func (c benchCase) slowPeers() bool { return c.rules == "rules-10000.yaml" }

var cases = []benchCase{
	{"NDJSON to rule-counts", ndjson, "rules.yaml", counts, allPeers, 1},
	{"NDJSON to decisions-jsonl", ndjson, "rules.yaml", decisions, rulePeers, 1},
	{"Varied NDJSON to rule-counts", varied, "rules.yaml", counts, rulePeers, 1},
	{"Arrow IPC to rule-counts", arrowIPC, "rules.yaml", counts, allPeers, 1},
	{"Arrow IPC to decisions-jsonl", arrowIPC, "rules.yaml", decisions, rulePeers, 1},
	{"Arrow IPC to rule-counts, 1,000 rules", arrowIPC, "rules-1000.yaml", counts, rulePeers, 1},
	{"Arrow IPC to rule-counts, 10,000 rules", arrowIPC, "rules-10000.yaml", counts, rulePeers, 1},
	{"Parquet to rule-counts", parquet, "rules.yaml", counts, allPeers, 1},
	{"Avro to rule-counts", avro, "rules.yaml", counts, rulePeers, 1},
	{"Protobuf to rule-counts", protobuf, "rules.yaml", counts, rulePeers, 1},
	{"CSV to rule-counts", csv, "rules.yaml", counts, rulePeers, 1},
	{"Wide NDJSON to rule-counts", wideNDJSON, "rules.yaml", counts, rulePeers, 1},
	{"Wide Arrow IPC to rule-counts", wideArrow, "rules.yaml", counts, rulePeers, 1},
	{"Wide Parquet to rule-counts", wideParquet, "rules.yaml", counts, rulePeers, 1},
	{"NDJSON to rule-counts, 10x events", ndjson, "rules.yaml", counts, rulePeers, 10},
	{"NDJSON to decisions-jsonl, 10x events", ndjson, "rules.yaml", decisions, rulePeers, 10},
	{"Arrow IPC to rule-counts, 10x events", arrowIPC, "rules.yaml", counts, rulePeers, 10},
	{"Arrow IPC to decisions-jsonl, 10x events", arrowIPC, "rules.yaml", decisions, rulePeers, 10},
	{"Parquet to rule-counts, 10x events", parquet, "rules.yaml", counts, rulePeers, 10},
	{"Avro to rule-counts, 10x events", avro, "rules.yaml", counts, rulePeers, 10},
	{"Protobuf to rule-counts, 10x events", protobuf, "rules.yaml", counts, rulePeers, 10},
	{"CSV to rule-counts, 10x events", csv, "rules.yaml", counts, rulePeers, 10},
}

// format is a file of events, with its names for --input and for generate.py.
// Those that have no generator come from reshape.py.
type format struct {
	file, input, generator string
	// message, if set, is the type in payment.desc that the events have.
	message string
	// truth, if set, is the format in which the peers give the right answer.
	truth *format
}

var (
	ndjson   = format{file: "events.ndjson", input: "ndjson", generator: "ndjson"}
	arrowIPC = format{file: "events.arrow", input: "arrow-ipc", generator: "arrow"}
	parquet  = format{file: "events.parquet", input: "parquet", generator: "parquet"}
	avro     = format{file: "events.avro", input: "avro", generator: "avro"}
	protobuf = format{file: "events.pb", input: "protobuf-delimited", generator: "protobuf", message: "bench.Payment"}
	// BlazeRules reads an empty cell as text, not null, and so miscounts one rule.
	csv = format{file: "events.csv", input: "csv", generator: "csv", truth: &arrowIPC}

	varied      = format{file: "varied.ndjson", input: "ndjson"}
	wideNDJSON  = format{file: "wide.ndjson", input: "ndjson"}
	wideArrow   = format{file: "wide.arrow", input: "arrow-ipc"}
	wideParquet = format{file: "wide.parquet", input: "parquet"}
)

// output is an --output mode, and the way to tell whether two results agree.
type output struct {
	name  string
	agree func(gotPath, wantPath string, times int) error
}

var (
	counts    = output{"rule-counts", sameCounts}
	decisions = output{"decisions-jsonl", sameDecisions}
)

// job is one run of a case.
type job struct {
	benchCase
	events string
	// The job is pinned to that many of the benchmark's cores, from firstCore on.
	cores, firstCore int
}

// program is something that can do a job, printing the result on standard output.
type program struct {
	name    string
	command func(b *bench, j job) []string
	// timesItself says that the last line of standard error is the seconds that
	// count, which leaves out Python's start-up.
	timesItself bool
}

var (
	sluice = &program{name: "Sluice", command: func(b *bench, j job) []string { return b.eval(b.sluice, j) }}

	blazeRules = &program{name: "BlazeRules", command: func(b *bench, j job) []string { return b.eval(b.peer("blazerules"), j) }}

	duckDB = &program{name: "DuckDB", timesItself: true, command: func(b *bench, j job) []string {
		return []string{b.peer("python"), workload + "with_duckdb.py", b.data(j.rules), j.events, strconv.Itoa(j.cores)}
	}}

	polars = &program{name: "Polars", timesItself: true, command: func(b *bench, j job) []string {
		return []string{"env", "POLARS_MAX_THREADS=" + strconv.Itoa(j.cores), b.peer("python"), workload + "with_polars.py", b.data(j.rules), j.events}
	}}

	rulePeers = []*program{blazeRules}
	allPeers  = []*program{blazeRules, duckDB, polars}
)

func (b *bench) eval(binary string, j job) []string {
	command := []string{
		binary, "eval", "--rules", b.data(j.rules), "--input", j.format.input, "--path", j.events,
		"--output", j.output.name, "--threads", strconv.Itoa(j.cores),
	}
	if j.format.message != "" {
		command = append(command, "--descriptor", b.data("payment.desc"), "--message", j.format.message)
	}
	return command
}
