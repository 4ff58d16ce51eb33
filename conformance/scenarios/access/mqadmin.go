package access

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// passing matches a time, or the hash by which Java prints an object.
var passing = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|@[0-9a-f]+\b`)

// alike runs mqadmin on each broker of a pair, where B stands for its address. It must
// print the same words on both, mention among them.
func alike(t *suite.T, line, mention string) {
	var printed [2]string
	java, goddard := t.Pair()
	for side, broker := range []*suite.Node{java.Broker(), goddard.Broker()} {
		args := strings.Fields(line)
		for i, arg := range args {
			if arg == "B" {
				args[i] = broker.Addr()
			}
		}
		out := t.As(driver.Kind{Java: t.Version()}).Admin(args...)
		out = strings.NewReplacer(broker.Addr(), "B", filepath.Dir(broker.StoreDir()), "HOME").Replace(out)
		printed[side] = strings.Join(strings.Fields(passing.ReplaceAllString(out, "*")), " ")
	}
	assert.Equal(t, printed[0], printed[1], line)
	assert.Contains(t, printed[1], mention, line)
	t.ComparedCommand(strings.Fields(line)[0])
}

// AwaitReload waits until a pair's Java has read back its own latest change to the
// accounts. Until then a reload that began before the change may undo it.
func AwaitReload(t *suite.T) {
	java, goddard := t.Pair()
	counter := func(c *suite.Cluster) string {
		version, _, _ := strings.Cut(must(t, c.Broker(), request(protocol.GetBrokerClusterACLInfo, nil, nil)).Fields.Get("version"), ",")
		return version
	}
	t.Eventually("Java to reload its accounts", func() error {
		if got, want := counter(java), counter(goddard); got != want {
			return fmt.Errorf("it has %s, and Goddard %s", got, want)
		}
		return nil
	})
}

func accountCommands(t *suite.T) {
	key := t.Unique("account")
	alike(t, "updateAclConfig -b B -a "+key+" -s its_secret -w 192.0.2.* -i DENY -u SUB -t A=PUB,B=PUB|SUB -g G=DENY -m false", "success")
	alike(t, "updateGlobalWhiteAddr -b B -g 192.0.2.1,198.51.100.1-9", "success")
	AwaitReload(t)
	alike(t, "getAclConfig -b B", "[A=PUB, B=PUB|SUB]")
	alike(t, "clusterAclConfigVersion -b B", "HOME/conf/plain_acl.yml")
	alike(t, "deleteAclConfig -b B -a "+key, "success")
	alike(t, "getAclConfig -b B", "[192.0.2.1, 198.51.100.1-9]")
}

func userCommands(t *suite.T) {
	name := t.Unique("user")
	user, subject := " -b B -u "+name, " -b B -s User:"+name
	alike(t, "createUser"+user+" -p first -t Normal", "success")
	alike(t, "updateUser"+user+" -p second", "success")
	alike(t, "getUser"+user, name+" second Normal enable")
	alike(t, "listUser -b B", "the_first first_secret Super")
	alike(t, "createAcl"+subject+" -r Topic:A,Group:G* -a Pub,Sub -i 192.0.2.0/24 -d Allow", "success")
	alike(t, "updateAcl"+subject+" -r Topic:A -a Get -d Deny", "success")
	alike(t, "getAcl"+subject, "Topic:A [Get]")
	alike(t, "listAcl -b B", "User:the_reader")
	alike(t, "copyUser -f B -t B -u "+name, "success")
	alike(t, "copyAcl -f B -t B -s User:"+name, "success")
	alike(t, "deleteAcl"+subject+" -r Topic:A", "success")
	alike(t, "listAcl"+subject, "Group:G*")
	alike(t, "deleteUser"+user, "success")
	alike(t, "listUser -b B -f "+name, "")
}
