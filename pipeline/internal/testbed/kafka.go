package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The account on a Kafka's secure listener.
const (
	KafkaUser     = "test"
	KafkaPassword = "test-secret"
)

// Kafka is one Apache Kafka broker on loopback, with a controller that outlives its restarts.
type Kafka struct {
	// Address takes plain connections, and Secure SCRAM-SHA-256 or unsigned JSON Web Tokens over TLS.
	Address, Secure string
	// Certificate is the PEM file that a TLS client must trust.
	Certificate string
	// Data holds a folder of segments for each partition, named TOPIC-N.
	Data string

	t                  testing.TB
	dir, libs          string
	broker, controller *process
}

// StartKafka starts a broker that lasts as long as the test.
func StartKafka(t testing.TB) *Kafka {
	t.Helper()
	address := func() string { return fmt.Sprint("127.0.0.1:", FreePort(t)) }
	k := &Kafka{t: t, libs: Tool(t, "kafka/libs"), dir: t.TempDir(), Address: address(), Secure: address()}
	k.Certificate, k.Data = filepath.Join(k.dir, "cert.pem"), filepath.Join(k.dir, "data")
	key, certificate := selfSigned(t)
	k.write("cert.pem", certificate)
	k.write("server.pem", append(key, certificate...))
	quorum := address()
	common := fmt.Appendf(nil, `controller.quorum.voters=0@%s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
`, quorum)
	k.write("controller.properties", fmt.Appendf(common, `process.roles=controller
node.id=0
listeners=CONTROLLER://%s
log.dirs=metadata
`, quorum))
	k.write("broker.properties", fmt.Appendf(common, `process.roles=broker
node.id=1
listeners=PLAINTEXT://%s,SASL_SSL://%s
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
ssl.keystore.type=PEM
ssl.keystore.location=server.pem
sasl.enabled.mechanisms=SCRAM-SHA-256,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`, k.Address, k.Secure))
	account := fmt.Sprintf("SCRAM-SHA-256=[name=%s,password=%s]", KafkaUser, KafkaPassword)
	k.format("controller", "--add-scram", account)
	k.controller = k.launch("controller")
	t.Cleanup(func() { k.controller.end(syscall.SIGKILL) })
	k.format("broker")
	t.Cleanup(k.Kill)
	k.Start()
	return k
}

func (k *Kafka) format(role string, args ...string) {
	k.t.Helper()
	args = append([]string{"kafka.tools.StorageTool", "format", "-t", "c2x1aWNlLXRlc3QtYmVkMQ", "-c", role + ".properties"}, args...)
	if out, err := k.java(args...).CombinedOutput(); err != nil {
		k.t.Fatalf("formatting the storage of Kafka's %s: %v\n%s", role, err, out)
	}
}

func (k *Kafka) java(args ...string) *exec.Cmd {
	options := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(k.libs, "*")}
	cmd := exec.Command("java", append(options, args...)...)
	cmd.Dir = k.dir
	return cmd
}

func (k *Kafka) write(name string, data []byte) {
	check(k.t, os.WriteFile(filepath.Join(k.dir, name), data, 0o600))
}

// Start starts a stopped broker on the same ports and data, and waits until it serves.
func (k *Kafka) Start() {
	k.t.Helper()
	// A broker that is back before it is fenced takes up its transactions, then loses its
	// partitions for a moment, and skips the markers that it finds no leader for. The
	// producer's next commit then covers records that were aborted.
	k.controller.await(func(log string) bool {
		return strings.LastIndex(log, "fenced=1") >= strings.LastIndex(log, "fenced=-1")
	})
	k.broker = k.launch("broker")
	k.broker.await(func(log string) bool { return strings.Contains(log, "Kafka Server started") })
}

func (k *Kafka) launch(role string) *process {
	k.t.Helper()
	log := filepath.Join(k.dir, role+".log")
	check(k.t, os.RemoveAll(log)) // An earlier run's log would pass for this one's.
	return launch(k.t, k.java("kafka.Kafka", role+".properties"), log)
}

// Stop shuts the broker down in good order.
func (k *Kafka) Stop() { k.broker.end(syscall.SIGTERM) }

// Kill ends the broker at once.
func (k *Kafka) Kill() { k.broker.end(syscall.SIGKILL) }

// OtherCertificate returns a PEM file that is sound, but vouches for no broker.
func OtherCertificate(t testing.TB) string {
	t.Helper()
	_, certificate := selfSigned(t)
	path := filepath.Join(t.TempDir(), "other.pem")
	check(t, os.WriteFile(path, certificate, 0o600))
	return path
}

// selfSigned returns a key and its certificate for 127.0.0.1, in PEM.
func selfSigned(t testing.TB) (key, certificate []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "localhost"
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}
