package convert

// Compression. Remoting clients store zlib, LZ4 or zstd, and cannot read gzip. gRPC names
// only gzip, and no compressed form suits every SDK. So bodies cross the proxy inflated.

import (
	"bytes"
	"sync"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// MaxInflated is the largest body that a proxy inflates. Clients compress 4 MiB at most by default.
const MaxInflated = 64 << 20

// maxKept is the size of a body after which its inflater's memory is not kept.
const maxKept = 4 << 20

var inflaters = sync.Pool{New: func() any { return new(inflate.Inflater) }}

// codecOf goes by the bytes first, since Java's proxy stores gzip under zlib's flag.
func codecOf(body []byte, flag message.SysFlag) string {
	if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
		return "gzip"
	}
	return inflate.Codec(flag)
}

func inflated(body []byte, flag message.SysFlag, limit int) ([]byte, error) {
	z := inflaters.Get().(*inflate.Inflater)
	plain, err := z.Inflate(codecOf(body, flag), body, limit)
	if len(plain) > maxKept {
		return plain, err
	}
	defer inflaters.Put(z)
	return bytes.Clone(plain), err
}

// storedBody takes gzip, and the zlib that the C++ SDK calls gzip. It stores zlib as it came.
func storedBody(body []byte, encoding messaging.Encoding, limit int) (_ []byte, flag message.SysFlag, err error) {
	if limit <= 0 {
		limit = MaxInflated
	}
	plain := body
	if encoding == messaging.Encoding_GZIP && len(body) > 0 {
		plain, err = inflated(body, message.Compressed, min(limit, MaxInflated))
	}
	switch {
	case len(body) > limit, err != nil && len(plain) == min(limit, MaxInflated):
		return nil, 0, messaging.Errorf(messaging.Code_MESSAGE_BODY_TOO_LARGE, "the body has more than the %d bytes of the proxy's maxMessageSize", limit)
	case err != nil:
		return nil, 0, messaging.Errorf(messaging.Code_MESSAGE_CORRUPTED, "the body is marked as gzip, and cannot be inflated: %v", err)
	case len(plain) == 0:
		return nil, 0, messaging.Errorf(messaging.Code_MESSAGE_BODY_EMPTY, "the message has no body")
	case encoding == messaging.Encoding_GZIP && codecOf(body, message.Compressed) == "zlib":
		return body, message.Compressed, nil
	}
	return plain, 0, nil
}

// deliveredBody leaves a body that it cannot inflate to the SDK, as Java's proxy leaves all.
func deliveredBody(r *message.Record) ([]byte, messaging.Encoding) {
	if r.SysFlag&message.Compressed == 0 {
		return r.Body, messaging.Encoding_IDENTITY
	}
	plain, err := inflated(r.Body, r.SysFlag, MaxInflated)
	if err != nil {
		return r.Body, messaging.Encoding_GZIP
	}
	return plain, messaging.Encoding_IDENTITY
}
