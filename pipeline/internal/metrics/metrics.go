// Package metrics serves what a running stream knows about itself: /metrics for
// Prometheus, /healthz and /readyz. docs/operations.md lists the metrics.
package metrics

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/exposition"
)

// Sources are asked at each request, from any goroutine. The metrics of one that
// is nil are left out.
type Sources struct {
	// Stats is that of a runner. Matches and decisions need its Config.CountMatches.
	Stats func() pipeline.Stats
	Rules *engine.Rules
	// Queue is that of the runner.
	Queue     func() (batches int, bytes int64)
	Transport func() Transport
	Windows   func() Windows
}

// Windows is the state of the windows and of de-duplication.
type Windows struct {
	// Each has the windows by a name of their own.
	Each map[string]host.WindowStatus
	// Bytes and Limit are those of the budget.
	Bytes, Limit int64
	// Restoring counts the offsets that are yet to be replayed.
	Restoring int64
	// Split counts, by entity fields, the records whose entity was last seen in
	// another partition. Unkeyed counts those that had another message key, or none.
	Split, Unkeyed map[string]int64
}

// Transport is the state of a connection to Kafka.
type Transport struct {
	// Ready is the answer of /readyz.
	Ready bool
	// Lag counts the offsets still to be done in each assigned partition.
	Lag map[Partition]int64
	// These count from the start of the process.
	Messages, Produced, DeadLetters, DeliveryErrors, Commits, Rebalances int64
	// Paused says that reading waits for the sinks.
	Paused bool
}

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Server is a listening HTTP server.
type Server struct {
	http     *http.Server
	listener net.Listener
	served   chan error
}

const maxScrapes = 8

// Serve listens on HOST:PORT and answers until it is closed.
func Serve(listen string, sources Sources) (*Server, error) {
	if _, _, err := net.SplitHostPort(listen); err != nil {
		return nil, fmt.Errorf("cannot serve metrics on %q: write HOST:PORT, such as 127.0.0.1:9464", listen)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", exposition.Handler(sources.collect, exposition.Options{Process: true, MaxScrapes: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if sources.Transport != nil && !sources.Transport().Ready {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	s := &Server{listener: listener, served: make(chan error, 1), http: &http.Server{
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
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close stops the server and drops its connections.
func (s *Server) Close() error { return errors.Join(s.http.Close(), <-s.served) }
