package output

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline"
)

// shortText is the length under which a dead letter's reason is never cut.
const shortText = 200

// RefusedLetters returns a dead letter for each of out.Refused, as a part with a line
// like those of [DeadLetters]. It holds the decision, and as its record the whole input
// message. Only the first letter of a message has that, so that the letters of a
// message with many records do not grow with the square of its size.
func RefusedLetters(out *pipeline.Output) *pipeline.Output {
	work := out.Work
	letters, given := &pipeline.Output{Work: work}, map[int]bool{}
	for _, refusal := range out.Refused {
		message := out.Parts[refusal.Part].Message
		dst := appendTimestamp(letters.Data)
		dst = jsontext.AppendString(append(dst, `,"code":`...), pipeline.SinkRefused)
		dst = jsontext.AppendString(append(dst, `,"message":`...), refusal.Reason)
		dst = jsontext.AppendString(append(dst, `,"source":`...), work.Log(message).Topic)
		dst = append(dst, logVersion...)
		if message >= 0 && message < len(work.Chunk.Metadata) {
			dst = strconv.AppendInt(append(dst, `,"offset":`...), work.Chunk.Metadata[message].Offset, 10)
		}
		dst = jsontext.AppendString(append(dst, `,"decision":`...), bytes.TrimSpace(out.PartData(refusal.Part)))
		if message >= 0 && !given[message] {
			given[message] = true
			dst = appendRecord(dst, work.Chunk.Messages[message])
		}
		letters.Data = append(dst, '}', '\n')
		letters.Parts = append(letters.Parts, pipeline.Part{End: len(letters.Data), Message: message})
	}
	return letters
}

// CutLetter halves the longest text of a dead letter's line, and marks the letter as
// truncated. It returns nil when nothing is left to cut.
func CutLetter(line []byte) []byte {
	var letter map[string]json.RawMessage
	if json.Unmarshal(line, &letter) != nil {
		return nil
	}
	var key, longest string
	for _, name := range []string{"decision", "record", "record_base64", "message", "column_name"} {
		var text string
		_ = json.Unmarshal(letter[name], &text) // A missing key leaves it empty.
		isReason := name == "message" || name == "column_name"
		if len(text) > len(longest) && (!isReason || len(text) > shortText) {
			key, longest = name, text
		}
	}
	if key == "" {
		return nil
	}
	// Base64 stays readable when it is cut at a multiple of four.
	letter[key] = jsontext.AppendString(nil, strings.ToValidUTF8(longest[:len(longest)/2&^3], ""))
	letter["truncated"] = json.RawMessage("true")
	var cut bytes.Buffer
	encoder := json.NewEncoder(&cut)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(letter) // Its values are valid JSON.
	return cut.Bytes()
}
