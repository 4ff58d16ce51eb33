package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/load"
)

func measured(name string, memoryMiB int64, start time.Duration, rates ...float64) series {
	s := series{name: name}
	for _, rate := range rates {
		s.samples = append(s.samples, sample{&load.Result{Rate: rate, Acknowledged: 1000}, start, 5 * time.Millisecond, memoryMiB << 20})
	}
	return s
}

func TestTargets(t *testing.T) {
	javas := []series{measured("old", 900, time.Second, 100, 100, 900), measured("new", 900, time.Second, 1, 150, 200)}
	var out strings.Builder
	assert.NoError(t, report(&out, measured("goddard", 128, 199*time.Millisecond, 1, 300, 400), javas))
	assert.Contains(t, out.String(), "2.00 times that of new")
	assert.Regexp(t, `goddard +\| +300 \| +1 to 400 \|.* 5\.0 \| +128 \| +0\.199 `, out.String())

	for missed, goddard := range map[string]series{
		"rate":   measured("goddard", 1, 0, 1, 299, 9000),
		"memory": measured("goddard", 129, 0, 300),
		"start":  measured("goddard", 1, 200*time.Millisecond, 300),
	} {
		assert.EqualError(t, report(&out, goddard, javas), "missed the target for "+missed)
	}
}
