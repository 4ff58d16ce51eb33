package role

import (
	"context"
	"time"
)

// undeletePatience bounds what the questions about deleted topics can add to a link.
const undeletePatience = time.Second

// undeleting has a slave get back the topics that only it has deleted before each link for
// the log, and so before it can join the in-sync set. What is left over, the rounds finish.
func (f *follower) undeleting(locate func(context.Context) (string, error)) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		haAddr, err := locate(ctx)
		if addr := f.masterAddr(); err == nil && addr != "" {
			ctx, cancel := context.WithTimeout(ctx, undeletePatience)
			defer cancel()
			_ = f.undeleter.Run(ctx, addr) // the next round tries again, and reports
		}
		return haAddr, err
	}
}
