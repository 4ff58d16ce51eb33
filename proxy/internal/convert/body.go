package convert

// Compression. Remoting clients store zlib, LZ4 or zstd, and cannot read gzip. gRPC names
// only gzip, and no compressed form suits every SDK. So bodies cross the proxy inflated.

import (
	"bytes"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// MaxInflated is the largest body that a proxy inflates. Clients compress 4 MiB at most by default.
const MaxInflated = 64 << 20

// codecOf goes by the bytes first, since Java's proxy stores gzip under zlib's flag.
func codecOf(body []byte, flag message.SysFlag) string {
	if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
		return "gzip"
	}
	return inflate.Codec(flag)
}

// storedBody takes gzip, and the zlib that the C++ SDK calls gzip. It stores zlib as it came.
func storedBody(body []byte, encoding messaging.Encoding, limit int) (_ []byte, flag message.SysFlag, err error) {
	if limit <= 0 {
		limit = MaxInflated
	}
	plain := body
	if encoding == messaging.Encoding_GZIP && len(body) > 0 {
		plain, err = new(inflate.Inflater).Inflate(codecOf(body, message.Compressed), body, min(limit, MaxInflated))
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
func deliveredBody(r *message.Record, z *inflate.Inflater) ([]byte, messaging.Encoding) {
	if r.SysFlag&message.Compressed == 0 {
		return r.Body, messaging.Encoding_IDENTITY
	}
	plain, err := z.Inflate(codecOf(r.Body, r.SysFlag), r.Body, MaxInflated)
	if err != nil {
		return r.Body, messaging.Encoding_GZIP
	}
	return plain, messaging.Encoding_IDENTITY
}
