package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Mosquitto is an MQTT broker on loopback.
type Mosquitto struct {
	// Address is its host and port, and URL the address of a connection to it.
	Address, URL string

	t         testing.TB
	dir, port string
	server    *exec.Cmd
}

// StartMosquitto starts a broker that lasts as long as the test. It lets anyone in, saves
// its sessions when it stops, and queues without limit. The lines are added to its configuration.
func StartMosquitto(t testing.TB, lines ...string) *Mosquitto {
	t.Helper()
	m := &Mosquitto{t: t, dir: t.TempDir(), port: strconv.Itoa(FreePort(t))}
	m.Address = "127.0.0.1:" + m.port
	m.URL = "mqtt://" + m.Address
	// Started as root, it would turn into a user who cannot read the folder.
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("user %s\npersistence true\npersistence_location %s/\nmax_queued_messages 0\nallow_anonymous true\nlistener %s 127.0.0.1\nset_tcp_nodelay true\n%s\n",
		me.Username, m.dir, m.port, strings.Join(lines, "\n"))
	if err := os.WriteFile(filepath.Join(m.dir, "mosquitto.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Stop)
	m.Start()
	return m
}

// Start starts the broker again after Stop, on the same port.
func (m *Mosquitto) Start() {
	m.t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto" // Debian's, which only root has on PATH.
	}
	log, err := os.OpenFile(filepath.Join(m.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.t.Fatal(err)
	}
	defer log.Close()
	server := exec.Command(program, "-c", filepath.Join(m.dir, "mosquitto.conf"))
	server.Stdout, server.Stderr = log, log
	starts := strings.Count(m.Log(), " running")
	if err := server.Start(); err != nil {
		m.t.Fatal(err)
	}
	m.server = server
	for deadline := time.Now().Add(time.Minute); strings.Count(m.Log(), " running") == starts; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(m.Log(), "Error") {
			m.t.Fatalf("Mosquitto did not start:\n%s", m.Log())
		}
	}
}

// Stop shuts the broker down in good order.
func (m *Mosquitto) Stop() {
	if m.server != nil {
		_ = m.server.Process.Signal(syscall.SIGTERM) // It may have ended already.
		_ = m.server.Wait()
		m.server = nil
	}
}

// Forget deletes the sessions that a stopped broker has saved.
func (m *Mosquitto) Forget() {
	m.t.Helper()
	if err := os.Remove(filepath.Join(m.dir, "mosquitto.db")); err != nil {
		m.t.Fatal(err)
	}
}

// Log returns what the broker has printed.
func (m *Mosquitto) Log() string {
	m.t.Helper()
	text, err := os.ReadFile(filepath.Join(m.dir, "log"))
	if err != nil {
		m.t.Fatal(err)
	}
	return string(text)
}

// Client returns the command for mosquitto_pub or mosquitto_sub, aimed at the broker.
func (m *Mosquitto) Client(program string, args ...string) *exec.Cmd {

	return exec.CommandContext(m.t.Context(), program, append([]string{"-h", "127.0.0.1", "-p", m.port}, args...)...)
}

// Publish sends each line as a message with mosquitto_pub, which also gets the args.
func (m *Mosquitto) Publish(topic string, qos int, lines []string, args ...string) {
	m.t.Helper()
	cmd := m.Client("mosquitto_pub", append([]string{"-t", topic, "-q", strconv.Itoa(qos)}, args...)...)
	if len(lines) == 1 {
		cmd.Args = append(cmd.Args, "-s")
		cmd.Stdin = strings.NewReader(lines[0])
	} else {
		cmd.Args = append(cmd.Args, "-l")
		cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		m.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
