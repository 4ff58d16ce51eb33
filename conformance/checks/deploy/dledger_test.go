//go:build linux && conformance

package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/load"
)

func TestDLedgerExamples(t *testing.T) { newDockerNetwork(t).runsDLedgerGroup("") }

// TestApachesDLedgerFiles runs the files of distribution/conf/dledger in apache/rocketmq as they are.
func TestApachesDLedgerFiles(t *testing.T) {
	dir, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("GODDARD_CONF"), "../../../../shared/conf"), "dledger"))
	require.NoError(t, err)
	if _, err := os.Stat(dir); err != nil {
		t.Skip("Apache's conf/dledger is neither beside the checkout nor in the folder that GODDARD_CONF names")
	}
	newDockerNetwork(t).runsDLedgerGroup("-v " + dir + ":/opt/mq/conf/dledger:ro")
}

// runsDLedgerGroup starts the three members of conf/dledger on one machine, and finds a send in the ledger of each.
func (s dockerNetwork) runsDLedgerGroup(options string) {
	home, tmp := s.unpack(), s.folder()
	m := s.start("machine", fmt.Sprintf("-v %s:/opt/mq -v %s:/tmp %s -w /opt/mq -e HOME=/tmp -u %d", home, tmp, options, os.Getuid()), bareBase, "sleep", "1000")
	m.sh(`export JAVA_OPT_EXT=-Duser.home=/tmp
		nohup sh bin/mqnamesrv >/dev/null 2>&1 &
		for id in n0 n1 n2; do
			nohup sh bin/mqbroker -c conf/dledger/broker-$id.conf >/tmp/$id.out 2>&1 &
		done`)
	for _, id := range []string{"n0", "n1", "n2"} {
		m.shows("cat /tmp/"+id+".out", "boot success")
	}
	s.serves(m.addr(9876))
	s.eventually("the sends to be in three ledgers", func() error {
		const ledgers = "*/*/dledger-n?/data/00000000000000000000"
		files := slices.Concat(glob(s.T, filepath.Join(home, ledgers)), glob(s.T, filepath.Join(tmp, ledgers)))
		require.Len(s, files, 3)
		var errs []error
		for _, path := range files {
			start, err := readStart(path)
			errs = append(errs, holds(start, err, load.DefaultTopic))
		}
		return errors.Join(errs...)
	})
}

func glob(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	return paths
}

// readStart leaves out most of a data file, which has 1 GiB.
func readStart(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	start, err := io.ReadAll(io.LimitReader(f, 4096))
	return string(start), errors.Join(err, f.Close())
}
