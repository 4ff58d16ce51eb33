package compatibility

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/scenarios/mqadmin"
)

func TestASubCommandIsComparedOrAnException(t *testing.T) {
	check := func(commands ...report.Command) error {
		return everyCommandIsCompared(&report.Run{Results: []report.Result{{Commands: commands}}})
	}
	var all []report.Command
	for _, version := range oracle.References() {
		all = append(all, report.Command{Name: "topicList", Java: version}, report.Command{Name: "topicList", Java: version, Compared: true})
	}
	assert.ErrorContains(t, check(all...), "the exception addBroker is a sub-command of no release")
	for _, e := range mqadmin.Exceptions() {
		for _, name := range e.Commands() {
			all = append(all, report.Command{Name: name, Java: oracle.Reference5})
		}
	}
	assert.NoError(t, check(all...))
	assert.ErrorContains(t, check(append(all,
		report.Command{Name: "novel", Java: oracle.Reference5}, report.Command{Name: "novel", Java: oracle.Reference4, Compared: true})...), `["novel"]`)
	assert.ErrorContains(t, check(), "0 sub-commands were compared")
}
