package tenant

import (
	"bytes"
	"context"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	// maxPushMessages bounds what a body of very short lines can take in memory.
	maxPushMessages = 1 << 20
	// messageBytes is what a message takes beside its text until it is written.
	messageBytes = 64
)

// Push adds a request's body to an HTTP stream, and returns the number of events once they are durable.
func (set *streamSet) Push(ctx context.Context, stream string, body []byte) (int, error) {
	s, err := set.streams.get(stream)
	if err != nil {
		return 0, err
	}
	log, takesEvents := s.input.Input.(connect.Appender)
	switch {
	case !takesEvents:
		return 0, apierror.Errorf(apierror.Conflict, "stream %q is of type %s; only one of type http takes events", stream, s.Source.Type)
	case s.broken != nil:
		return 0, apierror.Errorf(apierror.Unavailable, "stream %q takes no events: %v", stream, s.broken)
	}
	// The log copies the body. The largest push is never more than the tenant can have.
	_, most := set.memory.events.Bytes()
	starts := bytes.Count(body, []byte("\n")) + bytes.Count(body, []byte("{"))
	release, err := set.HoldMemory(min(int64(len(body)+messageBytes*min(starts, maxPushMessages)), most/2))
	if err != nil {
		return 0, err
	}
	defer release()
	messages, events := [][]byte{body}, 1
	if s.countsPushes() {
		messages = splitJSON(body)
		format := s.format.(json.Format)
		events = countEvents(format, messages)
		if len(messages) == 1 && events > codecs.DefaultBatchSize && events <= maxPushMessages && format.Records == "" {
			// Jobs then read the body a batch at a time.
			messages = json.Split(body)
		}
	}
	switch {
	case len(body) == 0 || len(messages) == 0:
		return 0, apierror.Errorf(apierror.Invalid, "the body holds no event")
	case max(len(messages), events) > maxPushMessages:
		return 0, apierror.Errorf(apierror.TooLarge, "the body holds more than %d events; send fewer at a time", maxPushMessages)
	}
	if err := set.admit(events); err != nil {
		return 0, err
	}
	if err := log.Append(ctx, messages); err != nil {
		return 0, err
	}
	return events, nil
}

// countsPushes says that the events of a body can be counted without decoding it.
func (s *stream) countsPushes() bool {
	_, isJSON := s.format.(json.Format)
	return isJSON
}

// splitJSON makes a message of each line that is not blank, unless some value may
// span lines. The body is then one message, which the decoder reads as it would a file.
func splitJSON(body []byte) (messages [][]byte) {
	const space = " \t\r\n"
	whole := [][]byte{body}
	if bytes.HasPrefix(body, []byte{0xff, 0xfe}) || bytes.HasPrefix(body, []byte{0xfe, 0xff}) {
		return whole // UTF-16
	}
	// ragged says that some line is not one object by the look of it.
	ragged := false
	for line := range bytes.Lines(body) {
		line = bytes.Trim(line, space)
		if len(line) > 0 {
			ragged = ragged || line[0] != '{' || line[len(line)-1] != '}'
			messages = append(messages, line)
			if len(messages) > maxPushMessages {
				break
			}
		}
	}
	if !ragged {
		return messages
	}
	// Values that all parse, or a first line that opens one, are no NDJSON with a broken line.
	if first := messages[0]; len(bytes.Trim(first, "[{"+space)) == 0 || json.Valid(body) {
		return whole
	}
	for i, line := range messages {
		// A stray line among others is damage, as in a file. A tab in front keeps it from being a bare payload.
		if len(messages) > 1 && json.IsBare(line) {
			messages[i] = append([]byte{'\t'}, line...)
		}
	}
	return messages
}

func countEvents(format json.Format, messages [][]byte) (events int) {
	count := countValues
	if format.Records != "" {
		count = format.Count
	}
	for _, message := range messages {
		events += count(message)
	}
	return events
}

// countValues counts the objects of a message, and the elements of its outermost arrays.
// It goes by the punctuation alone, so it also gives a number for text that is no JSON.
func countValues(text []byte) (values int) {
	var depth int
	var quoted, escaped, array bool
	var last byte
	for _, c := range text {
		switch {
		case c == 0: // half of a character of UTF-16
			continue
		case quoted:
			quoted, escaped = c != '\n' && (escaped || c != '"'), !escaped && c == '\\'
			continue
		case c <= ' ':
			continue
		case c == '{' && (depth == 0 || last == '}'):
			// An object straight after another is in none, whatever was left open.
			values, depth, array = values+1, 0, false
		case depth == 0 && c == '[':
			array = true
		case depth == 1 && array && c != ']' && (last == '[' || last == ','):
			values++
		}
		last = c
		switch c {
		case '"':
			quoted = true
		case '{', '[':
			depth++
		case '}', ']':
			depth = max(depth-1, 0)
		}
	}
	if array && depth == 0 {
		return values
	}
	return max(values, 1)
}
