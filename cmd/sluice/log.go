package main

import (
	"log/slog"
)

// logOptions are the settings of the commands that run until they are stopped.
type logOptions struct {
	LogFormat string `flag:"log-format" key:"log.format" default:"text" enum:"text,json" help:"the {FORMAT} of the log on standard error: %s"`
	LogLevel  string `flag:"log-level" key:"log.level" default:"info" enum:"debug,info,warn,error" help:"log from this {LEVEL} up: %s"`
}

// serviceLog is such a command's standard error.
type serviceLog struct {
	*slog.Logger
	screen     *screen
	structured bool
}

func (o logOptions) openLog(screen *screen) *serviceLog {
	var level slog.Level
	_ = level.UnmarshalText([]byte(o.LogLevel)) // The setting's choices are slog's names.
	options := &slog.HandlerOptions{Level: level}
	if o.LogFormat == "json" {
		return &serviceLog{slog.New(slog.NewJSONHandler(screen, options)), screen, true}
	}
	return &serviceLog{slog.New(slog.NewTextHandler(screen, options)), screen, false}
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
