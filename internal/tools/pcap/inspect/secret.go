package inspect

import (
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
)

// Value returns what may be shown of a named value.
func (p *Printer) Value(name, value []byte) []byte {
	if !p.Secrets && display.Secret(name) {
		return []byte(display.Masked)
	}
	return p.mask(value)
}

func (p *Printer) mask(text []byte) []byte {
	if p.Secrets {
		return text
	}
	return display.Mask(text)
}

// fieldValue returns what may be shown of a field of an event's frame.
func (p *Printer) fieldValue(e *capture.Event, f protocol.Field) []byte {
	// In the name server's KV config the name is in a field of its own.
	if request := traffic.Asked(e); request != nil && string(f.Key) == "value" {
		return p.Value(traffic.Field(request, "key"), f.Value)
	}
	return p.Value(f.Key, f.Value)
}
