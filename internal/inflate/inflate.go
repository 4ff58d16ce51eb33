// Package inflate undoes the compression that clients give to a message's body.
package inflate

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/goddard-mq/goddard/protocol/message"
)

// maxWindow limits the memory that a zstd stream can ask for.
const maxWindow = 16 << 20

// An Inflater keeps its decoders from one payload to the next. The zero value works.
type Inflater struct {
	zlib io.ReadCloser
	gzip gzip.Reader
	zstd *zstd.Decoder
	lz4  *lz4.Reader
	in   bytes.Reader
	out  bytes.Buffer
}

// Codec returns the codec that a message's flag names, or "".
func Codec(flag message.SysFlag) string {
	if flag&message.Compressed == 0 {
		return ""
	}
	return [8]string{"zlib", "lz4", "zstd", "zlib", "unknown", "unknown", "unknown", "unknown"}[flag>>8&7]
}

// Inflate returns at most limit bytes, which last until the next call. With an
// error, they are what came before it.
func (z *Inflater) Inflate(codec string, data []byte, limit int) ([]byte, error) {
	z.in.Reset(data)
	r, err := z.reader(codec)
	if err != nil {
		return nil, err
	}
	z.out.Reset()
	if _, err = z.out.ReadFrom(io.LimitReader(r, int64(limit)+1)); z.out.Len() > limit {
		return z.out.Bytes()[:limit], fmt.Errorf("it expands to more than the %d bytes that there is room for", limit)
	}
	return z.out.Bytes(), err
}

func (z *Inflater) reader(codec string) (r io.Reader, err error) {
	switch codec {
	case "zlib":
		if z.zlib != nil {
			return z.zlib, z.zlib.(zlib.Resetter).Reset(&z.in, nil)
		}
		z.zlib, err = zlib.NewReader(&z.in)
		return z.zlib, err
	case "gzip": // which no flag names
		return &z.gzip, z.gzip.Reset(&z.in)
	case "lz4":
		if z.lz4 == nil {
			z.lz4 = lz4.NewReader(nil)
		}
		z.lz4.Reset(&z.in)
		return z.lz4, nil
	case "zstd":
		if z.zstd == nil {
			// With one decoder it starts no goroutine, and so needs no closing.
			z.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
			if err != nil {
				return nil, err
			}
		}
		return z.zstd, z.zstd.Reset(&z.in)
	}
	return nil, fmt.Errorf("the codec is %s", codec)
}
