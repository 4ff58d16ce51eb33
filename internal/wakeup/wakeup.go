// Package wakeup tells a goroutine that there is work, without waiting for it.
package wakeup

// Send wakes the receiver of a channel that has room for one, and never blocks.
// Wake-ups that come while the receiver is busy count as one, so it must look for
// all of its work each time.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
