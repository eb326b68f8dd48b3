package api

import (
	"bytes"
	"fmt"
	"net/http"
	"reflect"
)

// route is a row of the table.
type route struct {
	method, path, role, id, summary string
	endpoint
}

// endpoint is a handler with its description. The functions that make one take the
// types from the handler, so that the two cannot differ.
type endpoint struct {
	serve       func(*call) error
	query       []parameter
	body, reply content
	status      int
	// A success is audited unless it is a GET. These two make the exceptions.
	skipAudit, forceAudit bool
	// makesTenant says that the path's tenant need not exist.
	makesTenant bool
}

func (e endpoint) answering(status int) endpoint      { e.status = status; return e }
func (e endpoint) asking(query ...parameter) endpoint { e.query = query; return e }
func (e endpoint) unaudited() endpoint                { e.skipAudit = true; return e }
func (e endpoint) alsoAudited() endpoint              { e.forceAudit = true; return e }
func (e endpoint) makingTenant() endpoint             { e.makesTenant = true; return e }
func (e endpoint) bodyOptional() endpoint             { e.body.Optional = true; return e }
func (e endpoint) reading(media ...string) endpoint   { e.body.Media = media; return e }

func (r *route) audited() bool { return r.forceAudit || r.method != http.MethodGet && !r.skipAudit }

func jsonOf(t reflect.Type) content {
	return content{Media: []string{jsonType}, Type: t}
}

// writes is for a handler that makes its own reply.
func writes(serve func(*call) error, media ...string) endpoint {
	return endpoint{serve: serve, status: http.StatusOK, reply: content{Media: media}}
}

// does replies with no body.
func does(act func(*call) error) endpoint {
	return endpoint{status: http.StatusNoContent, serve: func(c *call) error {
		err := act(c)
		if err == nil {
			c.begin(http.StatusNoContent)
		}
		return err
	}}
}

// gives replies with JSON.
func gives[R any](answer func(*call) (R, error)) endpoint {
	return endpoint{status: http.StatusOK, reply: jsonOf(reflect.TypeFor[R]()), serve: func(c *call) error {
		reply, err := answer(c)
		if err != nil {
			return err
		}
		if c.flag(dryRun.Name) {
			return c.json(http.StatusOK, reply)
		}
		return c.json(c.route.status, reply)
	}}
}

// lists replies with a list under one key.
func lists[T any](key string, list func(*call) ([]T, error)) endpoint {
	e := gives(func(c *call) (map[string][]T, error) {
		items, err := list(c)
		if items == nil {
			items = []T{}
		}
		return map[string][]T{key: items}, err
	})
	e.reply.Type = reflect.StructOf([]reflect.StructField{
		{Name: "Items", Type: reflect.TypeFor[[]T](), Tag: reflect.StructTag(fmt.Sprintf("json:%q", key))},
	})
	return e
}

// takes reads a JSON body of at most limit bytes, and replies with JSON.
func takes[B, R any](limit int64, answer func(*call, B) (R, error)) endpoint {
	e := takesBytes(limit, func(c *call, text []byte) (reply R, err error) {
		var body B
		if !c.route.body.Optional || len(bytes.TrimSpace(text)) > 0 {
			if body, err = decode[B](text); err != nil {
				return reply, err
			}
		}
		return answer(c, body)
	})
	e.body = jsonOf(reflect.TypeFor[B]())
	return e
}

// takesBytes leaves the body's meaning to the handler.
func takesBytes[R any](limit int64, answer func(*call, []byte) (R, error)) endpoint {
	return gives(func(c *call) (reply R, _ error) {
		body, err := c.read(limit)
		if err != nil {
			return reply, err
		}
		return answer(c, body)
	})
}
