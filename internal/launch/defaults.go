package launch

import "github.com/goddard-mq/goddard/internal/conf"

// noteStart tells, at a server's first start on them, of the defaults that are safer than Java's.
func (p *program) noteStart(home conf.StateDir, report *conf.Report) {
	if home.Current {
		return
	}
	for _, d := range report.Safer {
		if d.Lockout != "" { // in a new folder, though a name server's peers may be older than that
			p.log.Warn("a default is stricter than Java's", "key", d.Key, "effect", d.Lockout)
		} else if home.Used {
			p.log.Info("a default is safer than Java's", "key", d.Key, "effect", d.Effect, "toKeepJavas", d.Keep)
		}
	}
	if err := home.RecordStart(); err != nil {
		p.log.Warn("cannot note this start, so the next will count as the first", "cause", err)
	}
}
