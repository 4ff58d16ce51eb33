package raw

import (
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// mqadmin runs each of its controller commands on both sides, and compares what it prints.
func (s *controllerSession) mqadmin() {
	s.t.AddNameServer(s.t.Goddard(), nil) // it wants one, and asks it nothing
	admin, name := s.t.As(driver.Kind{Java: s.t.Version()}), s.name("m~")
	// Only the lines that match keep count.
	run := func(want, keep, words string) {
		args := strings.Fields(words)
		var printed [2]string
		var threw [2]bool
		for side, node := range s.nodes {
			out, err := admin.TryAdmin(slices.Concat(args, []string{"-a", node.Addr()})...)
			// A listed difference: electMaster throws when it has worked on Java.
			if (side == java || !s.goddard) && strings.Contains(out, "not support unquoted name") {
				threw[side] = true
			} else if err != nil {
				out = "failed with " + regexp.MustCompile(`CODE: \d+`).FindString(err.Error())
			}
			out = strings.NewReplacer(node.Addr(), "ADDRESS", node.Dir, "DIR").Replace(out)
			lines := regexp.MustCompile(`(?m)^(`+keep+`).*$`).FindAllString(out, -1)
			if keep != "" {
				slices.Sort(lines) // which come from a hash table
			}
			printed[side] = strings.Join(lines, "\n")
		}
		if (!threw[java] && printed[java] != printed[ours]) || (!threw[ours] && !regexp.MustCompile(want).MatchString(printed[ours])) {
			s.fail("mqadmin", "mqadmin %s should print %q on both.\nJava:\n%s\nGoddard:\n%s", words, want, printed[java], printed[ours])
			return
		}
		s.t.ComparedCommand(args[0])
	}
	s.form("m", s.broker, 3)
	s.c.ok(claim("m", 4, s.broker), alter("m", 1, 1, "1,2", 1))
	ofIt := " -c C -bn " + name

	run(`LeaderAddress\tADDRESS`, "", "getControllerMetaData")
	run(`(?s)SyncStateSetNums\t2.*NotInSyncReplica.*alive=false`, "", "getSyncStateSet -b "+name)
	run(`CODE: 2012`, "", "electMaster -b 3"+ofIt)
	run(`MasterEpoch\t2`, "", "electMaster -b 2"+ofIt)
	run(`CODE: 2009`, "", "cleanBrokerMetadata -b 3"+ofIt)
	run(`success`, "", "cleanBrokerMetadata -b 4"+ofIt)
	run(`MasterBrokerId\t2`, "", "getSyncStateSet -b "+name)
	run(`success`, "", "updateControllerConfig -k notifyBrokerRoleChanged -v false")
	run(`CODE: 16`, "", "updateControllerConfig -k configStorePath -v elsewhere")
	run(`notifyBrokerRoleChanged += +false`, "==|notify|enableElect|controllerDLeger|controllerStorePath", "getControllerConfig")
}
