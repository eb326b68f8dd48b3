package webhook

import (
	"context"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// CheckDestination implements [connect.VaryingOutput].
func (o *output) CheckDestination(path string) error {
	_, err := o.urlOf(path)
	return err
}

// OpenVarying implements [connect.VaryingOutput]. All paths share the writer's one connection.
func (o *output) OpenVarying(ctx context.Context) (connect.Writer, error) {
	own := *o
	own.varies = true
	w, err := own.Open(ctx)
	if err != nil {
		return nil, err
	}
	return varyingWriter{w}, nil
}

// varyingWriter has a writer whose output is its own, and changes the URL of that.
type varyingWriter struct{ connect.Writer }

func (v varyingWriter) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	w := v.Writer.(*writer)
	confirm(connect.WriteEach(out, func(path string, parts *pipeline.Output) (err error) {
		w.url, err = w.urlOf(path)
		if err == nil {
			w.Write(ctx, parts, func(outcome error) { err = outcome })
		}
		return err
	}))
}
