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

func createStream(c *call, stream spec.Stream) (info spec.StreamInfo, _ error) {
	c.load.defining.Lock()
	defer c.load.defining.Unlock()
	_, err := c.tenant.Stream(stream.Name)
	if err := c.claim("stream", stream.Name, err); err != nil {
		return info, err
	}
	return c.tenant.PutStream(c.ctx(), stream)
}

func putStream(c *call, stream spec.Stream) (info spec.StreamInfo, _ error) {
	if err := c.named("stream", &stream.Name); err != nil {
		return info, err
	}
	c.load.defining.RLock()
	defer c.load.defining.RUnlock()
	return c.tenant.PutStream(c.ctx(), stream)
}

// claim is given the outcome of looking for what a POST is to make.
func (c *call) claim(kind, name string, lookup error) error {
	switch refusal, ok := errors.AsType[*apierror.Error](lookup); {
	case name == "":
		return apierror.Errorf(apierror.Invalid, "the %s needs a name", kind)
	case lookup == nil:
		return apierror.Errorf(apierror.Conflict, "the %s %q exists; PUT replaces it", kind, name)
	case !ok || refusal.Code != apierror.NotFound:
		return lookup
	}
	c.made = name
	return nil
}

type receipt struct {
	Accepted int `json:"accepted" doc:"The events that are now durable. In a format other than JSON, the body counts as one."`
}

func pushEvents(c *call, body []byte) (receipt, error) {
	n, err := c.tenant.Push(c.ctx(), c.stream(), body)
	return receipt{n}, err
}
