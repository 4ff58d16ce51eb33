package load

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm paces a sender. On Linux an idle Go program's timers fire up to a
// millisecond late, which would be charged to the server; a timerfd's do not.
type alarm struct {
	fd   int
	file *os.File
	stop func() bool
}

func newAlarm(ctx context.Context) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	file := os.NewFile(uintptr(fd), "timer")
	return &alarm{fd, file, context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })}, nil
}

// sleep may return early, and does so once the context has ended.
func (a *alarm) sleep(d time.Duration) {
	if unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
		var expiries [8]byte
		_, _ = a.file.Read(expiries[:])
	}
}

func (a *alarm) close() {
	a.stop()
	_ = a.file.Close()
}
