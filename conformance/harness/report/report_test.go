package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample() *Run {
	const hostile = "<script>alert(1)</script>\x1b[2J"
	differs := func(java string) []Difference { return []Difference{{Name: "a name", Reason: hostile, Java: java}} }
	return &Run{Servers: []string{"java-5.5.0", "goddard"}, Runtime: "local processes", Notes: []string{hostile}, Results: []Result{
		{Scenario: "send/sync", Target: "java-5.5.0", Client: "go", Differences: differs("5.5.0")},
		{Scenario: "send/sync", Target: "goddard", Client: "java-5.5.0-binary", Failures: []string{hostile}, Log: []string{hostile}, Repeat: "again"},
		{Scenario: "send/old", Target: "java-4.9.7", Differences: differs("4.9.7"), FirstRun: &Result{
			Scenario: "send/old", Target: "java-4.9.7", Failures: []string{"no boot line"}, FailedOnJava: true, Evidence: "there",
		}},
		{Scenario: "check/codes"},
	}}
}

func TestSummary(t *testing.T) {
	assert.Equal(t, `RETRIED send/old/java-4.9.7, which first failed on Java's side
    no boot line
  logs and frames: there

FAIL send/sync/goddard/java-5.5.0-binary
    <script>alert(1)</script>\x1b[2J
  repeat: again

Target      Passed  Failed  Retried
java-5.5.0  1       0       0
goddard     0       1       0
java-4.9.7  1       0       1
whole run   1       0       0

Mixed clusters ran as local processes.
<script>alert(1)</script>\x1b[2J
1 retried after a failure on Java's side
3 passed, 1 failed
`, sample().Summary())
}

func TestPage(t *testing.T) {
	var b strings.Builder
	require.NoError(t, sample().WriteHTML(&b))
	page := b.String()
	assert.NotRegexp(t, `<script|<link|src=|https?:|url\(`, page, "the page stands alone, and text stays text")
	assert.Contains(t, page, "<th>Java 5.5.0<th>Goddard<th>Java 4.9.7")
	assert.Contains(t, page, `href="#send%2fsync%2fgoddard%2fjava-5.5.0-binary">✗ 5.5.0 bin`)
	assert.Contains(t, page, `id="send/sync/goddard/java-5.5.0-binary"`)
	assert.Contains(t, page, "<td>a name<td>4.9.7, 5.5.0<td>&lt;script&gt;")
	assert.Contains(t, page, `<a href="#retried">1 retried</a>`)
	assert.Contains(t, page, `href="#first%2fsend%2fold%2fjava-4.9.7">↻ passed`)
	assert.Regexp(t, `id="first/send/old/java-4.9.7">\s*<h3>.*\s*<pre>no boot line`, page)
	assert.Equal(t, 3, strings.Count(page, "not run"))
}

func TestJSONHoldsEverything(t *testing.T) {
	var b strings.Builder
	require.NoError(t, sample().WriteJSON(&b))
	var read Run
	require.NoError(t, json.Unmarshal([]byte(b.String()), &read))
	assert.Equal(t, sample(), &read)
	assert.Regexp(t, `"passed": 3,\s*"failed": 1,\s*"retried": 1,`, b.String())
}

func TestLine(t *testing.T) {
	result := Result{Scenario: "a/b", Seconds: 1.25, Failures: []string{"Error Trace:\tx.go:1\n\tError:  \tNot equal:\n\t\x1b"}}
	assert.Equal(t, `FAIL   1.2s  a/b: Not equal: \x1b`, result.Line())
}
