package protobuf

import (
	"regexp"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// notes are what the files of a registered schema say that compiling them loses.
type notes struct {
	// tags are those that confluent.field_meta gives each field.
	tags map[protoreflect.FullName][]string
	// implied holds the entry types that a source does not spell out, since it
	// declares the field as a map.
	implied map[protoreflect.FullName]bool
}

func newNotes() *notes {
	return &notes{tags: map[protoreflect.FullName][]string{}, implied: map[protoreflect.FullName]bool{}}
}

// take notes the messages of a file that was parsed from source, or else serialized.
func (n *notes) take(parent protoreflect.FullName, messages []*descriptorpb.DescriptorProto, source bool) {
	for _, m := range messages {
		name := parent.Append(protoreflect.Name(m.GetName()))
		// An option that is spelled out is not yet interpreted.
		if source && m.GetOptions().GetMapEntry() {
			n.implied[name] = true
		}
		for _, field := range m.Field {
			if field.Options != nil {
				n.tags[name.Append(protoreflect.Name(field.GetName()))] = tagsOf(field.Options)
			}
		}
		n.take(name, m.NestedType, source)
	}
}

var (
	tagsEntry  = regexp.MustCompile(`\btags\s*:\s*(\[[^\]]*\]|"[^"]*"|'[^']*')`)
	quotedText = regexp.MustCompile(`["']([^"']*)["']`)
)

func tagsOf(options *descriptorpb.FieldOptions) (tags []string) {
	const metaNumber, tagsNumber = 1088, 3
	for _, meta := range bytesFields(options.ProtoReflect().GetUnknown(), metaNumber) {
		for _, tag := range bytesFields(meta, tagsNumber) {
			tags = append(tags, string(tag))
		}
	}
	for _, option := range options.UninterpretedOption {
		if len(option.Name) == 0 || protoreflect.FullName(option.Name[0].GetNamePart()).Name() != "field_meta" {
			continue
		}
		if len(option.Name) == 2 && option.Name[1].GetNamePart() == "tags" {
			tags = append(tags, string(option.StringValue))
		}
		for _, entry := range tagsEntry.FindAllStringSubmatch(option.GetAggregateValue(), -1) {
			for _, tag := range quotedText.FindAllStringSubmatch(entry[1], -1) {
				tags = append(tags, tag[1])
			}
		}
	}
	return tags
}

// bytesFields returns the values of a length-delimited field of a message.
func bytesFields(message []byte, wanted protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, wire, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == wanted && wire == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			values = append(values, value)
		}
		message = message[size:]
	}
	return values
}
