package api

import (
	"errors"
	"path"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func getTenant(c *call) (spec.TenantInfo, error) { return c.tenant.Info(), nil }
func exportTenant(c *call) error                 { return c.attach(c.r.PathValue("tenant")+".tar.gz", c.tenant.Export) }

func tryRules(c *call, trial spec.Trial) (any, error) {
	return c.tenant.Try(c.ctx(), trial)
}

func importTenant(c *call) (info spec.TenantInfo, _ error) {
	body, err := c.upload()
	if err != nil {
		return info, err
	}
	if err := c.tenant.Import(c.ctx(), body, c.by()); err != nil {
		return info, err
	}
	return getTenant(c)
}

func listFiles(c *call) ([]spec.FileInfo, error) { return c.tenant.Files(), nil }
func deleteFile(c *call) error                   { return c.tenant.DeleteFile(c.r.PathValue("name")) }

func getFile(c *call) error {
	name := c.r.PathValue("name")
	// Opening a file checks its hash, which takes a core.
	if err := c.takeSlot(c.load.replying); err != nil {
		return err
	}
	content, err := c.tenant.File(name, c.query.Get(fileHash.Name))
	c.freeSlot()
	if err != nil {
		return err
	}
	return c.download(path.Base(name), content)
}

func putFile(c *call) (spec.FileInfo, error) {
	body, err := c.upload()
	if err != nil {
		return spec.FileInfo{}, err
	}
	return c.tenant.PutFile(c.r.PathValue("name"), body)
}

func listStreams(c *call) ([]spec.StreamInfo, error) { return c.tenant.Streams(), nil }
func getStream(c *call) (spec.StreamInfo, error)     { return c.tenant.Stream(c.stream()) }
func deleteStream(c *call) error                     { return c.tenant.DeleteStream(c.stream()) }

func createStream(c *call, stream spec.Stream) (spec.StreamInfo, error) {
	return create(c, "stream", stream.Name, c.tenant.Stream, func() (spec.StreamInfo, error) { return c.tenant.PutStream(c.ctx(), stream) })
}

func putStream(c *call, stream spec.Stream) (info spec.StreamInfo, _ error) {
	if err := c.named("stream", &stream.Name); err != nil {
		return info, err
	}
	c.load.defining.RLock()
	defer c.load.defining.RUnlock()
	return c.tenant.PutStream(c.ctx(), stream)
}

// create does a POST's put, if find knows nothing of that name.
func create[Info any](c *call, kind, name string, find func(string) (Info, error), put func() (Info, error)) (none Info, _ error) {
	c.load.defining.Lock()
	defer c.load.defining.Unlock()
	_, err := find(name)
	switch refusal, ok := errors.AsType[*apierror.Error](err); {
	case name == "":
		return none, apierror.Errorf(apierror.Invalid, "the %s needs a name", kind)
	case err == nil:
		return none, apierror.Errorf(apierror.Conflict, "the %s %q exists; PUT replaces it", kind, name)
	case !ok || refusal.Code != apierror.NotFound:
		return none, err
	}
	c.made = name
	return put()
}

type receipt struct {
	Accepted int `json:"accepted" doc:"The events that are now durable. In a format other than JSON, the body counts as one."`
}

func pushEvents(c *call, body []byte) (receipt, error) {
	n, err := c.tenant.Push(c.ctx(), c.stream(), body)
	return receipt{n}, err
}
