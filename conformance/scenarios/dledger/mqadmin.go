package dledger

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// mqadmin has each kind lead a group, in which clusterList and brokerStatus must show the two kinds alike.
func mqadmin(t *suite.T) {
	g := addGroup(t, 3, nil)
	g.startAll(t.Java(), t.Goddard(), t.Goddard())
	java, goddard, admin := g.nodes[0], g.nodes[1], t.As(driver.Kind{Java: t.Version()})
	for _, leader := range []*suite.Node{java, goddard} {
		g.makeLeader(leader)
		g.fill(leader, 1)
		g.catchUp(leader)
		t.Within(healing, "clusterList to show every member", func() error { return g.areListed(admin.Admin("clusterList"), leader) })

		theirs, ours := brokerStatus(admin, java), brokerStatus(admin, goddard)
		for _, key := range slices.Sorted(maps.Keys(theirs)) {
			if _, found := ours[key]; !found {
				t.Errorf("Goddard's brokerStatus lacks %s, which is %q on Java", key, theirs[key])
			}
		}
		assert.Equal(t, strconv.FormatInt(lastEntryOf(t, leader).Point().End, 10), theirs["commitLogMaxOffset"])
		for _, key := range []string{"commitLogMinOffset", "commitLogMaxOffset", "dispatchBehindBytes"} {
			assert.Equal(t, theirs[key], ours[key], "%s while %s leads", key, describe(leader))
		}
		if (suite.Versions{From: "5"}).Has(t.Version()) { // 4.x lacks the one, and gives -1 for the other
			assert.Equal(t, strconv.FormatBool(leader == java), theirs["brokerActive"])
			assert.Equal(t, strconv.FormatBool(leader == goddard), ours["brokerActive"])
			assert.Equal(t, theirs["earliestMessageTimeStamp"], ours["earliestMessageTimeStamp"])
		}
	}
}

// areListed wants the leader under the id 0, and each follower under its number plus 1.
func (g *group) areListed(table string, leader *suite.Node) error {
	for i, n := range g.nodes {
		id := i + 1
		if n == leader {
			id = 0
		}
		row := fmt.Sprintf(`(?m)^%s +%s +%d +%s +V\d`, suite.ClusterName, groupName, id, regexp.QuoteMeta(g.t.AddrOf(n)))
		if !regexp.MustCompile(row).MatchString(table) {
			return fmt.Errorf("%s is not there with the id %d:\n%s", describe(n), id, table)
		}
	}
	if rows := strings.Count(table, groupName); rows != len(g.nodes) {
		return fmt.Errorf("it has %d rows:\n%s", rows, table)
	}
	return nil
}

func brokerStatus(admin *suite.T, n *suite.Node) map[string]string {
	figures := map[string]string{}
	for line := range strings.Lines(admin.Admin("brokerStatus", "-b", admin.AddrOf(n))) {
		if key, value, found := strings.Cut(line, ": "); found {
			key = strings.Replace(key, n.LedgerDir(), "LEDGER", 1)
			figures[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return figures
}
