package debezium

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// keys is a set of the top-level keys that Debezium's messages have.
type keys uint16

const (
	keyOp keys = 1 << iota
	keyImage
	keySource
	keyTime
	keyDetail
	keySchema
	keyPayload
	keyStatus
	keyID
	keyCounts
	keyDDL
	keyOther

	envelopeKeys = keyOp | keyImage | keySource | keyTime | keyDetail
)

// outline is the top level of a record. A value is nil if its key is absent.
type outline struct {
	keys                                               keys
	op, before, after, source, schema, payload, status []byte
}

func (k keys) within(set keys) bool { return k&^set == 0 }
func (k keys) has(set keys) bool    { return k&set == set }

// outlineOf reads an object. It is quicker if the schema is the one given.
func outlineOf(object, likelySchema []byte) (o outline) {
	for key, i := jsontext.MemberAt(object, 1); key != nil; key, i = jsontext.MemberAt(object, i) {
		start := i
		if string(key) == "schema" && len(likelySchema) > 0 && bytes.HasPrefix(object[i:], likelySchema) {
			i += len(likelySchema)
		} else {
			i = jsontext.ValueEnd(object, i)
		}
		found, value := keyOther, object[start:i]
		switch string(key) {
		case "op":
			found, o.op = keyOp, value
		case "before":
			found, o.before = keyImage, value
		case "after":
			found, o.after = keyImage, value
		case "source":
			found, o.source = keySource, value
		case "schema":
			found, o.schema = keySchema, value
		case "payload":
			found, o.payload = keyPayload, value
		case "status":
			found, o.status = keyStatus, value
		case "ts_ms", "ts_us", "ts_ns":
			found = keyTime
		case "transaction", "updateDescription", "patch", "filter", "message":
			found = keyDetail
		case "id":
			found = keyID
		case "event_count", "data_collections":
			found = keyCounts
		case "ddl", "tableChanges":
			found = keyDDL
		}
		o.keys |= found
	}
	return o
}

// operation returns the letter of a known operation, or 0.
func (o *outline) operation() byte {
	if len(o.op) == 3 && isString(o.op) && bytes.IndexByte([]byte("crudtm"), o.op[1]) >= 0 {
		return o.op[1]
	}
	return 0
}

// signed reports whether the source is one that a connector wrote.
func (o *outline) signed() bool {
	return isString(member(o.source, "connector")) && isString(member(o.source, "version"))
}

// isEnvelope asks for more than one sign, since any record may have a key named
// op, after or source.
func (o *outline) isEnvelope() bool {
	if o.operation() != 0 {
		if isObject(o.after) || isObject(o.before) {
			return true
		}
		if o.keys.within(envelopeKeys) && (isObject(o.source) || o.keys.has(keyImage) && (mayBeImage(o.after) && mayBeImage(o.before))) {
			return true
		}
	}
	return o.keys&(keyOp|keyImage) != 0 && o.signed()
}

func mayBeImage(value []byte) bool { return isNull(value) || bytes.HasPrefix(value, []byte(`"{`)) }

// isNotice reports whether the record is a heartbeat, the boundary of a
// transaction or a change of schema.
func (o *outline) isNotice() bool {
	switch {
	case o.keys == keyTime:
		return true
	case o.keys.has(keyStatus|keyID|keyCounts) && o.keys.within(keyStatus|keyID|keyCounts|keyTime):
		return string(o.status) == `"BEGIN"` || string(o.status) == `"END"`
	}
	return o.keys.has(keyDDL) && (o.signed() || isString(member(o.source, "server")))
}

// event is what a record amounts to.
type event struct {
	// image is the row's own fields. It is nil if the record is to be skipped.
	image []byte
	// op is 0 for a record that is no envelope, which has only an image.
	op             byte
	before, source []byte
	// shape describes the row. It is nil if no value needs converting.
	shape *shape
	// keyed says that the image is yet to be made from the message's key.
	keyed bool
}

// parse interprets a valid JSON object.
func (s *schemas) parse(record []byte) (event, error) {
	o, types := outlineOf(record, s.lastText), &noSchema
	if o.keys.has(keyPayload) && o.keys.within(keySchema|keyPayload) {
		var inner outline
		if isObject(o.payload) {
			inner = outlineOf(o.payload, nil)
		}
		declared := string(member(o.schema, "type")) == `"struct"`
		if declared || isNull(o.schema) && (o.keys.has(keySchema) || inner.isEnvelope()) {
			if isNull(o.payload) {
				return event{}, nil
			}
			if !isObject(o.payload) {
				return event{}, errors.New("the payload is not an object")
			}
			if declared {
				types = s.compile(o.schema)
				if types.err != nil {
					return event{}, types.err
				}
			}
			record, o = o.payload, inner
		}
	}
	switch {
	case o.isEnvelope():
		return o.change(types)
	case o.isNotice():
		return event{}, nil
	}
	return event{image: record, shape: types.flat}, nil
}

func (o *outline) change(types *schema) (event, error) {
	e := event{image: o.after, op: o.operation(), before: o.before, source: o.source, shape: types.after}
	name, hint := "after", "; for MongoDB, set capture.mode to change_streams_update_full"
	switch e.op {
	case 0:
		return event{}, errors.New(`the event's "op" is none of c, r, u, d, t and m`)
	case 't', 'm':
		return event{}, nil
	case 'd':
		e.image, e.shape = o.before, types.before
		name, hint = "before", "; have the database log whole rows (REPLICA IDENTITY FULL)"
		// Unless pre-images are turned on, MongoDB says only which document is gone.
		if isNull(o.before) && string(member(o.source, "connector")) == `"mongodb"` {
			e.keyed = true
			return e, nil
		}
	}
	if !isObject(e.image) && !isString(e.image) {
		return event{}, fmt.Errorf("the event has op %q but no row in %q%s", string(e.op), name, hint)
	}
	return e, nil
}

// appendKeyImage appends the image of a MongoDB document of which only the key of
// its message is known. A key in JSON has the document's _id as JSON in text. Any
// other key gives an image with no fields.
func appendKeyImage(dst, key []byte) []byte {
	// No JSON starts as Confluent's framing does.
	var frame confluent.Frame
	if len(key) > 0 && key[0] <= 1 && frame.Read(&codecs.Chunk{}, 0, key) == nil {
		key = frame.Rest
	}
	key = bytes.TrimSpace(key)
	if !json.Valid(key) {
		return append(dst, "{}"...)
	}
	if payload := member(key, "payload"); payload != nil {
		key = payload
	}
	id := member(key, "id")
	if !isString(id) || !json.Valid(jsontext.AppendUnescaped(dst, id[1:len(id)-1])[len(dst):]) {
		return append(dst, "{}"...)
	}
	return append(append(append(dst, `"{\"_id\":`...), id[1:len(id)-1]...), `}"`...)
}

func isObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }
func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }
func isNull(value []byte) bool   { return len(value) == 0 || value[0] == 'n' }

// member returns the last value of a key, or nil if there is none or no object.
func member(object []byte, name string) (last []byte) {
	if !isObject(object) {
		return nil
	}
	for key, value := range jsontext.Members(object) {
		if string(key) == name {
			last = value
		}
	}
	return last
}
