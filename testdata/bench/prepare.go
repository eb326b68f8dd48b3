package main

import (
	"context"
	"errors"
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
	scratch      string   // is removed when the run ends
	cpus         []string // that programs are pinned to
	figures      []figure // that have been measured so far
	luhnCounts   string   // is set by prepareLuhn
}

func (b *bench) peer(name string) string { return filepath.Join(b.work, "peers", "bin", name) }

func (b *bench) data(name string) string {
	if b.rows == defaultRows {
		return filepath.Join(b.work, "data", name)
	}
	return filepath.Join(b.work, fmt.Sprint("data-", b.rows), name)
}

// prepare installs the peers and generates the events, unless that has been done.
func (b *bench) prepare(ctx context.Context, selected []benchCase) (err error) {
	if missing(workload) {
		return fmt.Errorf("there is no %s here: run this in testdata/bench", workload)
	}
	if b.sluice, err = exec.LookPath(b.sluice); err != nil {
		return fmt.Errorf("%w: run make build, or give -sluice", err)
	}
	if b.work, err = filepath.Abs(b.work); err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	b.cpus = allowedCPUs(string(status))
	if len(b.cpus) == 0 {
		return errors.New("/proc/self/status lists no CPUs")
	}
	if missing(b.peer("pip")) {
		log.Print("installing the peers")
		if err := execute(ctx, "python3", "-m", "venv", filepath.Join(b.work, "peers")); err != nil {
			return err
		}
	}
	// This needs no network when the pinned versions are there already.
	if err := execute(ctx, b.peer("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", workload+"requirements.txt"); err != nil {
		return err
	}
	if err := b.generate(ctx); err != nil {
		return err
	}
	for _, c := range selected {
		if err := b.reshape(ctx, c.format.file); err != nil {
			return err
		}
	}
	if b.scratch, err = os.MkdirTemp(b.work, "run-"); err != nil {
		return err
	}
	return os.Setenv("SLUICE_CACHE_DIR", filepath.Join(b.scratch, "cache"))
}

// generate moves files into place only when they are whole.
func (b *bench) generate(ctx context.Context) error {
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
		return nil
	}
	log.Printf("generating %d events", b.rows)
	partial := b.data("partial")
	defer os.RemoveAll(partial)
	if err := execute(ctx, b.peer("python"), workload+"generate.py", partial, "--rows", strconv.Itoa(b.rows), "--formats", strings.Join(formats, ",")); err != nil {
		return err
	}
	files, err := os.ReadDir(partial)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := os.Rename(filepath.Join(partial, f.Name()), b.data(f.Name())); err != nil {
			return err
		}
	}
	return nil
}

// reshape derives a file from the generated events, unless it is there.
func (b *bench) reshape(ctx context.Context, file string) error {
	if !missing(b.data(file)) {
		return nil
	}
	log.Print("generating ", file)
	partial := b.data("partial")
	defer os.RemoveAll(partial)
	if err := os.MkdirAll(partial, 0o750); err != nil {
		return err
	}
	if err := execute(ctx, b.peer("python"), workload+"reshape.py", b.data(arrowIPC.file), filepath.Join(partial, file)); err != nil {
		return err
	}
	return os.Rename(filepath.Join(partial, file), b.data(file))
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
func execute(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
