package metrics

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Serve listens on HOST:PORT and answers /metrics, /healthz and /readyz for a stream until
// it is closed. read and ready are called at each request, from any goroutine. The server's
// Addr has the port that the system chose, if it was 0.
func Serve(listen string, read func() *Reading, ready func() bool) (*http.Server, error) {
	if _, _, err := net.SplitHostPort(listen); err != nil {
		return nil, fmt.Errorf("cannot serve metrics on %q: write HOST:PORT, such as 127.0.0.1:9464", listen)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", Handler(Stream, true, func(s Scrape) { s.Read(read()) }))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: mux, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	// Serve rides out passing errors. After any other, the probes fail, which is what they are for.
	go func() { _ = server.Serve(listener) }()
	return server, nil
}
