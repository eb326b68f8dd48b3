// Package api is the server's HTTP interface.
package api

import (
	"log/slog"
	"net/http"

	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/control"
)

// Options set up the interface.
type Options struct {
	Control *control.Server
	Audit   *audit.Log
	Logger  *slog.Logger
}

// NewServer returns a server that is not yet listening.
func NewServer(Options) *http.Server { return &http.Server{Handler: http.NotFoundHandler()} }
