//go:build unix

package programs_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

func TestProgramsRunInJavasTimeZone(t *testing.T) {
	for zone, want := range map[string]string{
		"GMT+08":       `time=\S+\+08:00 `,
		"Asia/Kolkata": `time=\S+\+05:30 `,
		"Asia/Beijing": `mqbroker: -Duser.timezone=Asia/Beijing: expected a zone`,
	} {
		command := exec.Command(ours.Bin+"/mqbroker", "-m")
		command.Env = []string{"TZ=UTC", "JAVA_OPT_EXT=-Dtls.server.mode=disabled -Duser.timezone=" + zone}
		out, _ := command.CombinedOutput()
		assert.Regexp(t, want, string(out))
	}
}

func TestToolsRefuseAnotherServersFile(t *testing.T) {
	o := operator{T: t, node: oracletest.NewNode(t)}
	file := filepath.Join(o.node.Dir, "namesrv.conf")
	writeFile(t, file, "listenPort=9876\nkvConfigPath=/kv.json\n")
	for _, args := range []string{"check", "check --released", "store verify", "store repair --cut"} {
		out := o.run(2, args+" -c "+file)
		assert.Contains(t, out, "is a name server's config file, not a broker's")
		assert.NotContains(t, out, "did you mean")
	}
}
