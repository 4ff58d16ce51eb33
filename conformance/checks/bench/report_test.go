package main

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTargetsAreHeldAgainstTheBetterJava(t *testing.T) {
	all := results{}
	for r, servers := range map[*row]map[string][]float64{
		sends:   {ours: {1, 6000, 9000}, "java-4": {100, 100, 9000}, "java-5": {1, 1000, 2000}, "floor": {9000}},
		large:   {ours: {94}, "floor": {100}},
		sendCPU: {ours: {5}, "java-4": {24}, "java-5": {50}},
		memory:  {ours: {129}},
		popped:  {ours: {7}},
	} {
		all[r] = servers
	}
	text, missed := all.table(comparedRows)
	assert.Equal(t, []string{sendCPU.name, memory.name, large.name}, missed)
	assert.Contains(t, text, "| Sends a second | 6,000 (1–9,000) | 9,000 | 100 (100–9,000) | 1,000 (1–2,000) | 6.0×, 66% of the floor | 6× and 50% of the floor |\n")
	assert.Contains(t, text, "| 4.8× | 8×, **missed** |\n")

	var chart struct {
		Texts []string `xml:"text"`
	}
	assert.NoError(t, xml.Unmarshal([]byte(all.chart(comparedRows)), &chart))
	assert.Equal(t, []string{sends.name, "6.0×", sendCPU.name, "4.8×", "Java"}, chart.Texts[2:])
}

func TestAnExactTargetMayBeZero(t *testing.T) {
	met, over, under := &row{name: "met", exact: true}, &row{name: "over", exact: true}, &row{name: "under", exact: true, limit: 1}
	all := results{met: {ours: {0}}, over: {ours: {0, 0, 1}}, under: {ours: {0}}}
	text, missed := all.table([]*row{met, over, under})
	assert.Equal(t, []string{"over", "under"}, missed)
	assert.Contains(t, text, "| met | 0 | 0 |\n")
}
