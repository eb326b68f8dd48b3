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
)

// Mosquitto is an MQTT broker on loopback.
type Mosquitto struct {
	// Address is its host and port, and URL the address of a connection to it.
	Address, URL string

	t         testing.TB
	dir, port string
	server    *process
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
	check(t, err)
	config := fmt.Sprintf("user %s\npersistence true\npersistence_location %s/\nmax_queued_messages 0\nallow_anonymous true\nlistener %s 127.0.0.1\nset_tcp_nodelay true\n%s\n",
		me.Username, m.dir, m.port, strings.Join(lines, "\n"))
	check(t, os.WriteFile(filepath.Join(m.dir, "mosquitto.conf"), []byte(config), 0o600))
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
	starts := 0
	if m.server != nil {
		starts = strings.Count(m.Log(), " running")
	}
	m.server = launch(m.t, exec.Command(program, "-c", filepath.Join(m.dir, "mosquitto.conf")), filepath.Join(m.dir, "log"))
	m.server.await(func(log string) bool { return strings.Count(log, " running") > starts })
}

// Stop shuts the broker down in good order.
func (m *Mosquitto) Stop() { m.server.end(syscall.SIGTERM) }

// Forget deletes the sessions that a stopped broker has saved.
func (m *Mosquitto) Forget() {
	m.t.Helper()
	check(m.t, os.Remove(filepath.Join(m.dir, "mosquitto.db")))
}

// Log returns what the broker has printed.
func (m *Mosquitto) Log() string { return m.server.output() }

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
