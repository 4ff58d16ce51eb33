package suite

import (
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// ListedCommand records that the target's mqadmin has a sub-command.
func (t *T) ListedCommand(name string) { t.command(report.Command{Name: name, Java: t.Version()}) }

// ComparedCommand records that a sub-command of the target's mqadmin ran on Java
// and on Goddard, and that the outputs were compared.
func (t *T) ComparedCommand(name string) {
	t.command(report.Command{Name: name, Java: t.Version(), Compared: true})
}

func (t *T) command(c report.Command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.result.Commands, c) {
		t.result.Commands = append(t.result.Commands, c)
	}
}
