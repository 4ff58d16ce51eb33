package inspect

import (
	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// maxInflated limits what all the compressed payloads of one frame may expand to.
const maxInflated = 16 << 20

type inflater struct{ codecs inflate.Inflater }

// registration reads the body of a broker's registration, compressed or not.
func (z *inflater) registration(data []byte) *body.Registration {
	if len(data) == 0 || len(data) > traffic.MaxParsed {
		return nil
	}
	if data[0] != '{' {
		if _, err := z.codecs.Inflate("zlib", data, traffic.MaxParsed/4); err != nil {
			return nil
		}
	}
	r, _ := body.DecodeRegistration(data, 0, protocol.Current)
	return r
}
