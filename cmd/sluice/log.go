package main

import (
	"log/slog"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// logOptions are the settings of the commands that run until they are stopped.
type logOptions struct {
	LogFormat string `flag:"log-format" key:"log.format" default:"text" help:"the {FORMAT} of the log on standard error: text or json"`
	LogLevel  string `flag:"log-level" key:"log.level" default:"info" help:"log from this {LEVEL} up: debug, info, warn or error"`
}

// serviceLog is such a command's standard error.
type serviceLog struct {
	*slog.Logger
	screen     *screen
	structured bool
}

func (o logOptions) openLog(screen *screen) (*serviceLog, error) {
	level, err := settings.Choose("log level", o.LogLevel, []string{"debug", "info", "warn", "error"})
	if err != nil {
		return nil, err
	}
	format, err := settings.Choose("log format", o.LogFormat, []string{"text", "json"})
	if err != nil {
		return nil, err
	}
	settings := &slog.HandlerOptions{Level: []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}[level]}
	if format == 1 {
		return &serviceLog{slog.New(slog.NewJSONHandler(screen, settings)), screen, true}, nil
	}
	return &serviceLog{slog.New(slog.NewTextHandler(screen, settings)), screen, false}, nil
}

// reported is an error that the user has been told of.
type reported struct{ error }

// report tells of the error that ends the command, so that a JSON log stays JSON.
func (l *serviceLog) report(err error) error {
	switch {
	case err == nil:
		return nil
	case l.structured:
		l.Error(err.Error())
	default:
		l.screen.complain(err)
	}
	return reported{err}
}
