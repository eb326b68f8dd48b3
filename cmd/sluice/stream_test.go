//go:build cgo && !nokafka

package main

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

func TestStreamLogsInReloadsAndDrains(t *testing.T) {
	const password = "open,sesame=1"
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in", "out"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "ada", password))
	must(t, err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.SASL(plain.Auth{User: "ada", Pass: password}.AsMechanism()),
		kgo.DefaultProduceTopic("in"), kgo.ConsumeTopics("out"))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(ctx, kgo.StringRecord(`{"amount":2500}`)).FirstErr())
	secret := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(secret, []byte(password+"\n"), 0o600))

	cmd := exec.CommandContext(ctx, "sluice", "stream", "kafka", "--rules", samples+"/rules.yaml", "--brokers", cluster.ListenAddrs()[0],
		"--group-id", "g", "--input-topic", "in", "--output-topic", "out", "--log-format", "json", "--log-level", "debug",
		"--kafka-conf", "security.protocol=SASL_PLAINTEXT", "--kafka-conf", "sasl.mechanism=PLAIN",
		"--kafka-conf", "sasl.username=${env:KAFKA_USER}", "--kafka-conf", "sasl.password=${file:"+secret+"}")
	var stdout bytes.Buffer
	cmd.Env, cmd.Stdout = append(os.Environ(), "KAFKA_USER=ada"), &stdout
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	log := bufio.NewScanner(stderr)
	await := func(text string) {
		t.Helper()
		var lines string
		for !strings.Contains(lines, text) {
			if !log.Scan() || len(jsonValues(t, log.Bytes())) != 1 || strings.Contains(log.Text(), password) {
				t.Fatalf("waiting for %q, got:\n%s%s", text, lines, log.Text())
			}
			lines += log.Text() + "\n"
		}
	}
	await("partitions assigned")
	must(t, client.PollFetches(ctx).Err())
	must(t, cmd.Process.Signal(syscall.SIGHUP))
	await("rules unchanged")
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	await("draining")
	must(t, cmd.Wait())
	if want := `{"batches":1,"messages":1,"matched":1,"emitted":1,"eval_ms":`; !strings.HasPrefix(stdout.String(), want) {
		t.Errorf("printed %s", &stdout)
	}
}
