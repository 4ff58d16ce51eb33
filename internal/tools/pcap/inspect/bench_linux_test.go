package inspect

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
)

// BenchmarkDecode does what "goddard pcap decode" does, to a file of 1 GiB that
// it writes first. The longer case comes through a pipe, so it needs no disk;
// its time includes making the capture up, and only its memory is of interest.
func BenchmarkDecode(b *testing.B) {
	const gib = 1 << 30
	defer TuneCollector()() // once, as in the command: a second ballast would lie on touched memory
	path := filepath.Join(b.TempDir(), "busy.pcap")
	file, err := os.Create(path)
	require.NoError(b, err)
	size, frames, err := writeBusy(file, gib)
	require.NoError(b, err)
	require.NoError(b, file.Sync())
	require.NoError(b, file.Close())

	for format, name := range []string{Lines: "timeline", JSON: "json"} {
		if name != "" {
			b.Run("1GiB-"+name, func(b *testing.B) {
				measure(b, func() int64 {
					require.EqualValues(b, frames, decodeAll(b, nil, path, Format(format)).Frames)
					return size
				})
			})
		}
	}
	b.Run("10GiB-piped", func(b *testing.B) {
		measure(b, func() int64 {
			in, out := io.Pipe()
			go func() {
				size, frames, err = writeBusy(out, 10*gib)
				out.CloseWithError(err)
			}()
			summary := decodeAll(b, in, "-", Lines)
			require.EqualValues(b, frames, summary.Frames)
			return size
		})
	})
}

func writeBusy(w io.Writer, want int64) (size int64, frames int, err error) {
	out := bufio.NewWriterSize(w, 1<<20)
	if size, frames, err = synth.Busy(out, func(size int64, _ int) bool { return size >= want }); err == nil {
		err = out.Flush()
	}
	return size, frames, err
}

func decodeAll(b *testing.B, stdin io.Reader, path string, format Format) Summary {
	r, err := capture.Open(stdin, path)
	require.NoError(b, err)
	defer r.Close()
	all, err := NewFilter(Criteria{})
	require.NoError(b, err)
	summary, err := Scan(b.Context(), r, all, new(Printer).Timeline(bufio.NewWriterSize(io.Discard, 64<<10), format))
	require.NoError(b, err)
	return summary
}

// measure reports the speed by the clock and by CPU time, and the peak of resident memory.
func measure(b *testing.B, run func() (size int64)) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // resets the peak; failing only overstates it
	start, total := cpu(), int64(0)
	for b.Loop() {
		size := run()
		b.SetBytes(size)
		total += size
	}
	b.ReportMetric(float64(total)/1e6/(cpu()-start).Seconds(), "MB/cpu-s")
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	var kib float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kib)
	require.NoError(b, err)
	b.ReportMetric(kib/1024, "peak-MiB")
}
