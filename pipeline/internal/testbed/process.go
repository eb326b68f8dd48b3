package testbed

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// process is a server that prints to a file.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// launch starts a server, which the caller ends. What it prints is added to the file log.
func launch(t testing.TB, cmd *exec.Cmd, log string) *process {
	t.Helper()
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(t, err)
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	check(t, cmd.Start())
	p := &process{t, cmd, log, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // It ends by a signal.
	}()
	return p
}

func (p *process) output() string {
	text, err := os.ReadFile(p.log)
	check(p.t, err)
	return string(text)
}

// await fails the test if the server ends, or takes minutes, before it is ready.
func (p *process) await(ready func(log string) bool) {
	p.t.Helper()
	for deadline := time.After(3 * time.Minute); !ready(p.output()); {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
		}
		text := p.output()
		p.t.Fatalf("%s did not start; its log ends:\n%s", p.cmd, text[max(len(text)-4000, 0):])
	}
}

// end signals the server, if there is one, and waits for it.
func (p *process) end(signal os.Signal) {
	if p != nil {
		_ = p.cmd.Process.Signal(signal) // It may have ended already.
		<-p.exited
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
