package inspect

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxInflated limits what all the compressed payloads of one frame may expand to.
const maxInflated = 16 << 20

// An inflater keeps its decoders from one payload to the next.
type inflater struct {
	zlib io.ReadCloser
	zstd *zstd.Decoder
	lz4  *lz4.Reader
	in   bytes.Reader
	out  bytes.Buffer
}

// compression returns the codec that a message's flag names, or "".
func compression(flag message.SysFlag) string {
	if flag&message.Compressed == 0 {
		return ""
	}
	return [8]string{"zlib", "lz4", "zstd", "zlib", "unknown", "unknown", "unknown", "unknown"}[flag>>8&7]
}

// inflate returns at most limit bytes, which last until the next call. With an
// error, they are what came before it.
func (z *inflater) inflate(codec string, data []byte, limit int) ([]byte, error) {
	z.in.Reset(data)
	r, err := z.reader(codec)
	if err != nil {
		return nil, err
	}
	z.out.Reset()
	if _, err = z.out.ReadFrom(io.LimitReader(r, int64(limit)+1)); z.out.Len() > limit {
		return z.out.Bytes()[:limit], fmt.Errorf("it expands to more than the %d bytes that are left for this frame", limit)
	}
	return z.out.Bytes(), err
}

func (z *inflater) reader(codec string) (r io.Reader, err error) {
	switch codec {
	case "zlib":
		if z.zlib != nil {
			return z.zlib, z.zlib.(zlib.Resetter).Reset(&z.in, nil)
		}
		z.zlib, err = zlib.NewReader(&z.in)
		return z.zlib, err
	case "lz4":
		if z.lz4 == nil {
			z.lz4 = lz4.NewReader(nil)
		}
		z.lz4.Reset(&z.in)
		return z.lz4, nil
	case "zstd":
		if z.zstd == nil {
			// With one decoder it starts no goroutine, and so needs no closing.
			z.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxInflated))
			if err != nil {
				return nil, err
			}
		}
		return z.zstd, z.zstd.Reset(&z.in)
	}
	return nil, fmt.Errorf("the codec is %s", codec)
}

// registration reads the body of a broker's registration, compressed or not.
func (z *inflater) registration(data []byte) *body.Registration {
	if len(data) == 0 || len(data) > maxParsed {
		return nil
	}
	if data[0] != '{' {
		if _, err := z.inflate("zlib", data, maxParsed/4); err != nil {
			return nil
		}
	}
	r, _ := body.DecodeRegistration(data, 0, protocol.Current)
	return r
}
