package metrics

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Listener is a listening HTTP server.
type Listener struct {
	http     *http.Server
	listener net.Listener
	served   chan error
}

// Serve listens on HOST:PORT and answers /metrics, /healthz and /readyz for a stream until
// it is closed. read and ready are called at each request, from any goroutine.
func Serve(listen string, read func() *Reading, ready func() bool) (*Listener, error) {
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
	s := &Listener{listener: listener, served: make(chan error, 1), http: &http.Server{
		Handler: mux, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.served <- fmt.Errorf("the metrics server stopped: %w", err)
		}
	}()
	return s, nil
}

// Addr returns the address, with the port that the system chose if it was 0.
func (s *Listener) Addr() string { return s.listener.Addr().String() }

// Close stops the server and drops its connections.
func (s *Listener) Close() error { return errors.Join(s.http.Close(), <-s.served) }
