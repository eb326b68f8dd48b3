package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// patience bounds each wait for a process or a topic.
const patience = 5 * time.Minute

// process is a program that is watched while it runs.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start runs a command on all of the benchmark's cores. What it prints goes to its log,
// unless stdout is given.
func (b *bench) start(ctx context.Context, stdout *os.File, command []string) *process {
	log := must(os.CreateTemp(b.scratch, "log-"))
	defer log.Close()
	p := &process{cmd: pinned(ctx, b.cpus, command), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = cmp.Or(stdout, log), log
	check(p.cmd.Start())
	b.started = append(b.started, p)
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Callers read ProcessState.
	}()
	return p
}

func pinned(ctx context.Context, cpus, command []string) *exec.Cmd {
	return exec.CommandContext(ctx, "taskset", append([]string{"-c", strings.Join(cpus, ",")}, command...)...)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// until polls a condition every 10 ms, and fails if the process ends before it holds.
func (p *process) until(ctx context.Context, condition func() bool) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		check(ctx.Err())
		ended := p.ended()
		switch {
		case condition():
			return
		case ended:
			p.fail("ended early")
		case time.Since(start) > patience:
			p.fail("takes too long")
		}
	}
}

func (p *process) output() string { return string(must(os.ReadFile(p.log))) }

// fail shows the end of the process's log.
func (p *process) fail(what string) {
	text := p.output()
	failf("%s %s:\n%s", p.cmd, what, text[max(len(text)-4000, 0):])
}

// memoryKB returns VmRSS or VmHWM, or 0 once the process has ended. Unlike the peak that
// wait reports, these owe nothing to the parent's memory.
func (p *process) memoryKB(name string) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	kb, _ := strconv.ParseInt(strings.TrimSuffix(property(string(status), name), " kB"), 10, 64)
	return kb
}
