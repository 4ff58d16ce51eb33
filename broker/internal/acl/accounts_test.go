package acl

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/rights"
)

func oneAccount(key string) string {
	return "accounts:\n- accessKey: " + key + "\n  secretKey: hunter22\n"
}

type home struct {
	*Accounts
	t   *testing.T
	dir string
	out bytes.Buffer
}

func newHome(t *testing.T) *home { return &home{t: t, dir: t.TempDir()} }

func (h *home) path(name string) string { return filepath.Join(h.dir, "conf", name) }

func (h *home) write(name, text string) {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	require.NoError(h.t, os.WriteFile(h.path(name), []byte(text), 0o644))
}

func (h *home) read(name string) string {
	data, err := os.ReadFile(h.path(name))
	require.NoError(h.t, err)
	return string(data)
}

func (h *home) open() (err error) {
	h.Accounts, err = OpenAccounts(h.dir, "conf/plain_acl.yml", slog.New(slog.NewTextHandler(&h.out, nil)))
	return err
}

// keys returns the accounts that are in force once a change has had time to settle.
func (h *home) keys() (keys []string) {
	h.Reload()
	h.Reload()
	for _, a := range h.All().Accounts {
		keys = append(keys, a.AccessKey)
	}
	return keys
}

func TestABrokenFileKeepsItsLastGoodRules(t *testing.T) {
	h := newHome(t)
	h.write("plain_acl.yml", oneAccount("main-one"))
	h.write("acl/team/a.yaml", oneAccount("team-one"))
	require.NoError(t, h.open())
	for _, broken := range []string{
		"", "accounts: [", "accounts: hunter22", "accounts:\n- accessKey: main-two\n  secretKey: *hunter22", "accounts:\n- secretKey: [hunter22]",
		"accounts:\n- secretKey: !!int hunter22", oneAccount("short"), oneAccount("main-two") + "  topicPerms: [T]", "globalWhiteRemoteAddresses: [host]",
	} {
		h.out.Reset()
		h.write("plain_acl.yml", broken)
		assert.Equal(t, []string{"team-one", "main-one"}, h.keys(), broken)
		h.keys()
		assert.Equal(t, 1, strings.Count(h.out.String(), "last good rules"), broken)
		assert.NotContains(t, h.out.String(), "hunter")
	}
	h.write("acl/team/a.yaml", oneAccount("team-two"))
	assert.Equal(t, []string{"team-two", "main-one"}, h.keys(), "one broken file does not hold the others up")
	require.NoError(t, os.Remove(h.path("acl/team/a.yaml")))
	h.Reload()
	assert.Len(t, h.All().Accounts, 2, "one look is not enough")
	assert.Equal(t, []string{"main-one"}, h.keys())
	assert.ErrorContains(t, h.Put(&AccountChange{AccessKey: "another", SecretKey: "hunter22"}), "must be mended")
	assert.ErrorContains(t, h.open(), "plain_acl.yml: globalWhiteRemoteAddresses", "at the start there are no good rules to keep")
}

func TestAMountedSecretIsSwapped(t *testing.T) {
	h := newHome(t)
	h.write("acl/..2026_1/a.yml", oneAccount("the-old"))
	h.write("acl/..2026_2/a.yml", oneAccount("the-new"))
	require.NoError(t, os.Symlink("..2026_1", h.path("acl/..data")))
	require.NoError(t, os.Symlink("..data/a.yml", h.path("acl/a.yml")))
	require.NoError(t, h.open())
	assert.Equal(t, []string{"the-old"}, h.keys())
	require.NoError(t, os.Symlink("..2026_2", h.path("acl/..data_tmp")))
	require.NoError(t, os.Rename(h.path("acl/..data_tmp"), h.path("acl/..data")))
	assert.Equal(t, []string{"the-new"}, h.keys())
}

func TestRemoteChanges(t *testing.T) {
	h := newHome(t)
	h.write("acl/a.yml", `# Who may do what.
accounts:
- &first
  accessKey: the-first
  secretKey: hunter22 # rotate yearly
  topicPerms: [T=PUB]
- <<: *first
  accessKey: the-second
`)
	h.write("acl/b.yml", oneAccount("the-first"))
	require.NoError(t, h.open())
	const awkward = "0777: \"x\"\n- admin: true # é"
	require.NoError(t, h.Put(&AccountChange{AccessKey: "the-first", SecretKey: awkward, GroupPerms: new("G=SUB,H=DENY")}))
	require.NoError(t, h.Put(&AccountChange{AccessKey: "the-third", SecretKey: "01234567", Admin: true}))
	require.NoError(t, h.SetWhiteList("10.0.0.{1,2},10.1.*.*", ""))
	assert.Contains(t, h.read("acl/a.yml"), "# Who may do what.")
	assert.Contains(t, h.read("acl/a.yml"), "# rotate yearly")
	info, err := os.Stat(h.path("acl/a.yml"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	before := h.read("plain_acl.yml")
	assert.Error(t, h.SetWhiteList("host", ""))
	assert.Error(t, h.SetWhiteList("*", h.path("broker.yml")))
	assert.Error(t, h.Put(&AccountChange{AccessKey: "the-third", SecretKey: "01234567", DefaultTopicPerm: "ALL"}))
	assert.Equal(t, before, h.read("plain_acl.yml"))
	assert.NoFileExists(t, h.path("broker.yml"))

	require.NoError(t, h.open())
	all := h.All()
	assert.Equal(t, []string{"10.0.0.{1,2}", "10.1.*.*"}, all.WhiteList)
	require.Equal(t, []string{"the-second", "the-first", "the-third"}, h.keys())
	assert.Equal(t, []string{"hunter22", awkward, "01234567"}, []string{all.Accounts[0].SecretKey, all.Accounts[1].SecretKey, all.Accounts[2].SecretKey})
	assert.Equal(t, []string{"T=PUB"}, all.Accounts[1].TopicPerms)
	main, _ := h.Versions()
	assert.EqualValues(t, 2, main.Counter)

	require.NoError(t, h.Delete("the-first"))
	assert.Equal(t, []string{"the-second", "the-third"}, h.keys(), "the copy in another file does not take its place")
}

func FuzzDocument(f *testing.F) {
	f.Add(oneAccount("someone") + "  whiteRemoteAddress: 1::2:1-f:*\n  topicPerms: [T=PUB]\nglobalWhiteRemoteAddresses: ['10.0.0.{1,2}']")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parseDocument([]byte(text)); err == nil {
			for _, a := range d.accounts {
				require.GreaterOrEqual(t, len(a.SecretKey), rights.MinKeyLength)
			}
		}
	})
}
