package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	workload = "workload/"
	maxCores = 2
)

// bench is the settings of a run and the places where its files are.
type bench struct {
	work, sluice string
	rows, runs   int
	hold         time.Duration
	scratch      string          // is removed when the run ends
	cpus         []string        // that programs are pinned to
	figures      []figure        // that have been measured so far
	luhnCounts   string          // is set by prepareLuhn
	text         strings.Builder // of the section under way
	started      []*process      // by the attempt under way
	failures     []error
}

func (b *bench) peer(name string) string { return filepath.Join(b.work, "peers", "bin", name) }

func (b *bench) data(name string) string {
	if b.rows == defaultRows {
		return filepath.Join(b.work, "data", name)
	}
	return filepath.Join(b.work, fmt.Sprint("data-", b.rows), name)
}

// prepare installs the peers and generates the events, unless that has been done.
func (b *bench) prepare(ctx context.Context, selected []benchCase) {
	if missing(workload) {
		failf("there is no %s here: run this in testdata/bench", workload)
	}
	var err error
	if b.sluice, err = exec.LookPath(b.sluice); err != nil {
		failf("%w: run make build, or give -sluice", err)
	}
	b.work = must(filepath.Abs(b.work))
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		failf("the benchmark needs Linux: %w", err)
	}
	b.cpus = allowedCPUs(string(status))
	if len(b.cpus) == 0 {
		failf("/proc/self/status lists no CPUs")
	}
	if missing(b.peer("pip")) {
		log.Print("installing the peers")
		execute(ctx, "python3", "-m", "venv", filepath.Join(b.work, "peers"))
	}
	// This needs no network when the pinned versions are there already.
	execute(ctx, b.peer("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", workload+"requirements.txt")
	b.generate(ctx)
	for _, c := range selected {
		if file := c.format.file; missing(b.data(file)) {
			b.produce(file, func(dir string) {
				execute(ctx, b.peer("python"), workload+"reshape.py", b.data(arrowIPC.file), filepath.Join(dir, file))
			})
		}
	}
	b.scratch = must(os.MkdirTemp(b.work, "run-"))
	check(os.Setenv("SLUICE_CACHE_DIR", filepath.Join(b.scratch, "cache")))
}

func (b *bench) generate(ctx context.Context) {
	var formats []string
	complete := true
	for _, c := range cases {
		if c.format.generator == "" {
			continue
		}
		complete = complete && !missing(b.data(c.format.file)) && !missing(b.data(c.rules))
		if !slices.Contains(formats, c.format.generator) {
			formats = append(formats, c.format.generator)
		}
	}
	if complete {
		return
	}
	b.produce(fmt.Sprint(b.rows, " events"), func(dir string) {
		execute(ctx, b.peer("python"), workload+"generate.py", dir, "--rows", strconv.Itoa(b.rows), "--formats", strings.Join(formats, ","))
	})
}

// produce moves the files that write puts in a folder to the data, once they are whole.
func (b *bench) produce(what string, write func(dir string)) {
	log.Print("generating ", what)
	partial := b.data("partial")
	defer os.RemoveAll(partial)
	check(os.MkdirAll(partial, 0o750))
	write(partial)
	for _, f := range must(os.ReadDir(partial)) {
		check(os.Rename(filepath.Join(partial, f.Name()), b.data(f.Name())))
	}
}

// allowedCPUs returns up to maxCores of the CPUs that a process may run on.
func allowedCPUs(status string) (cpus []string) {
	for _, r := range regexp.MustCompile(`(\d+)(?:-(\d+))?`).FindAllStringSubmatch(property(status, "Cpus_allowed_list"), -1) {
		first, _ := strconv.Atoi(r[1])
		last, _ := strconv.Atoi(r[2])
		for cpu := first; cpu <= max(first, last) && len(cpus) < maxCores; cpu++ {
			cpus = append(cpus, strconv.Itoa(cpu))
		}
	}
	return cpus
}

// property returns the first value of a name in a file of /proc.
func property(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

// execute keeps standard output for the report.
func execute(ctx context.Context, args ...string) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		failf("%s: %w", cmd, err)
	}
}
