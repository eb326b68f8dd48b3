package testbed

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The account of a MinIO, and the bucket that it starts with.
const (
	MinIOUser     = "test"
	MinIOPassword = "test-secret"
	MinIOBucket   = "events"
)

// MinIO is an S3 server on loopback.
type MinIO struct {
	// Address is its host and port, and URL its endpoint.
	Address, URL string

	t      testing.TB
	client *s3.Client
}

// IsolateAWS points the AWS SDK at endpoint with MinIO's account for the rest of the
// test, and keeps it from the user's own settings and from the metadata service.
func IsolateAWS(t testing.TB, endpoint string) {
	t.Helper()
	for _, name := range []string{
		"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3",
		"AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
		"BLAZERULES_AWS_PROFILE", "BLAZERULES_AWS_REGION", "BLAZERULES_AWS_ENDPOINT_URL",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_ACCESS_KEY_ID", MinIOUser)
	t.Setenv("AWS_SECRET_ACCESS_KEY", MinIOPassword)
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
}

// StartMinIO starts a server that lasts as long as the test, and calls [IsolateAWS].
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	m := &MinIO{t: t, Address: fmt.Sprint("127.0.0.1:", FreePort(t))}
	m.URL = "http://" + m.Address
	dir := t.TempDir()
	cmd := exec.Command(Tool(t, "bin/minio"), "server", "--address", m.Address, "--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	cmd.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + MinIOUser, "MINIO_ROOT_PASSWORD=" + MinIOPassword, "MINIO_BROWSER=off", "MINIO_UPDATE=off"}
	server := launch(t, cmd, filepath.Join(dir, "log"))
	t.Cleanup(func() { server.end(os.Kill) })
	server.await(func(string) bool { return m.healthy() })
	IsolateAWS(t, m.URL)
	m.client = s3.New(s3.Options{
		BaseEndpoint: &m.URL, Region: "us-east-1", UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(MinIOUser, MinIOPassword, ""),
	})
	_, err := m.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(MinIOBucket)})
	check(t, err)
	return m
}

func (m *MinIO) healthy() bool {
	answer, err := http.Get(m.URL + "/minio/health/cluster")
	if err != nil {
		return false
	}
	defer answer.Body.Close()
	return answer.StatusCode == http.StatusOK
}

// Put stores an object in [MinIOBucket] and returns its s3:// URL.
func (m *MinIO) Put(key string, data []byte) string {
	m.t.Helper()
	_, err := m.client.PutObject(m.t.Context(), &s3.PutObjectInput{Bucket: new(MinIOBucket), Key: &key, Body: bytes.NewReader(data)})
	check(m.t, err)
	return "s3://" + MinIOBucket + "/" + key
}
