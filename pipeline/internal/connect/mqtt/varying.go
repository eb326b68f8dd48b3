package mqtt

import (
	"context"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// CheckDestination implements [connect.VaryingOutput].
func (o *output) CheckDestination(topic string) error {
	if err := checkTopic(topic, o.env.Prefix); err != nil {
		return err
	}
	return connect.CheckWildcards(topic, false)
}

// OpenVarying implements [connect.VaryingOutput]. A publisher holds nothing for a topic.
func (o *output) OpenVarying(ctx context.Context) (connect.Writer, error) {
	varying := *o
	varying.varies = true
	return varying.Open(ctx)
}

func (o *output) topicOf(b *batch, part int) string {
	if o.varies {
		return b.out.Parts[part].Label
	}
	return o.topic
}

// noteRefusal takes the broker's refusal of the message at an index of p.answered. It is a failure,
// unless it is about a topic that one event has given, which must not hold up the others.
func (p *publisher) noteRefusal(index int, code byte) error {
	pending, part := p.pending, p.pending[0].safe+index
	for part >= len(pending[0].out.Parts) {
		part, pending = part-len(pending[0].out.Parts), pending[1:]
	}
	b := pending[0]
	err := refuse("the broker refused a message for %q: %s", p.topicOf(b, part), reason(code))
	if !p.varies || code != v5.PubackNotAuthorized && code != v5.PubackTopicNameInvalid {
		return err
	}
	b.out.Refused = append(b.out.Refused, pipeline.Refusal{Part: part, Reason: err.Error()})
	p.answered[index] = true
	p.markSafe()
	return nil
}
