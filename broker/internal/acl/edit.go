package acl

// Remote changes to the files of ACL 1.0. Unlike Java's they keep comments, and
// are checked before anything is written.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// An AccountChange creates or changes an account. What it leaves empty or nil stays as
// it was, but for Admin.
type AccountChange struct {
	AccessKey, SecretKey               string
	WhiteRemoteAddress                 *string
	Admin                              bool
	DefaultTopicPerm, DefaultGroupPerm string
	TopicPerms, GroupPerms             *string // as name=PUB,name=SUB
}

func orEmpty(text *string) *string { return cmp.Or(text, new(string)) }

// Put changes an account in the file that holds it, or adds it to the main file.
func (a *Accounts) Put(c *AccountChange) error {
	given := body.Account{AccessKey: c.AccessKey, SecretKey: c.SecretKey, DefaultTopicPerm: c.DefaultTopicPerm, DefaultGroupPerm: c.DefaultGroupPerm}
	given.WhiteRemoteAddress, given.TopicPerms, given.GroupPerms = orEmpty(c.WhiteRemoteAddress), commaList(*orEmpty(c.TopicPerms)), commaList(*orEmpty(c.GroupPerms))
	if _, unknown, err := rights.NewAccount(given); err != nil {
		return err
	} else if len(unknown) > 0 {
		return fmt.Errorf("%.40q is not PUB, SUB, PUB|SUB or DENY", unknown[0])
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.catchUp()
	path := a.main
	if holders := a.holders(c.AccessKey); len(holders) > 0 {
		path = holders[0]
	}
	return a.edit(path, func(root *yaml.Node) {
		accounts := member(root, "accounts")
		if accounts == nil || accounts.Kind != yaml.SequenceNode {
			set(root, "accounts", sequence(nil))
			accounts = member(root, "accounts")
		}
		account := &yaml.Node{Kind: yaml.MappingNode}
		if i := slices.IndexFunc(accounts.Content, hasKey(c.AccessKey)); i >= 0 {
			account = accounts.Content[i]
			accounts.Content = slices.Delete(accounts.Content, i, i+1)
		}
		// As on Java it moves to the end, which must not bring a second one to life.
		accounts.Content = append(slices.DeleteFunc(accounts.Content, hasKey(c.AccessKey)), account)
		set(account, "accessKey", quoted(c.AccessKey))
		set(account, "secretKey", quoted(c.SecretKey))
		if c.WhiteRemoteAddress != nil {
			set(account, "whiteRemoteAddress", quoted(*c.WhiteRemoteAddress))
		}
		set(account, "admin", bare(strconv.FormatBool(c.Admin)))
		if c.DefaultTopicPerm != "" {
			set(account, "defaultTopicPerm", quoted(c.DefaultTopicPerm))
		}
		if c.DefaultGroupPerm != "" {
			set(account, "defaultGroupPerm", quoted(c.DefaultGroupPerm))
		}
		if c.TopicPerms != nil {
			set(account, "topicPerms", sequence(given.TopicPerms))
		}
		if c.GroupPerms != nil {
			set(account, "groupPerms", sequence(given.GroupPerms))
		}
	})
}

// Delete removes an account from every file that holds it, the one in force last.
func (a *Accounts) Delete(key string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.catchUp()
	holders := a.holders(key)
	if len(holders) == 0 {
		return fmt.Errorf("there is no account %.100q", key)
	}
	for _, path := range slices.Backward(holders) {
		err := a.edit(path, func(root *yaml.Node) {
			if accounts := member(root, "accounts"); accounts != nil {
				accounts.Content = slices.DeleteFunc(accounts.Content, hasKey(key))
			}
		})
		if err != nil {
			return err
		}
	}
	if len(a.holders(key)) > 0 {
		return fmt.Errorf("account %.100q comes from a merged YAML mapping: remove it by hand", key)
	}
	return nil
}

// SetWhiteList replaces the global white list of the main file, or of another that is in use.
func (a *Accounts) SetWhiteList(addresses, inFile string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.catchUp()
	path := a.main
	if inFile != "" {
		path = filepath.Clean(inFile)
	}
	if path != a.main && !slices.ContainsFunc(a.files, func(f *file) bool { return f.path == path }) {
		return fmt.Errorf("%.255q is not one of this broker's ACL files", inFile)
	}
	return a.edit(path, func(root *yaml.Node) { set(root, "globalWhiteRemoteAddresses", sequence(commaList(addresses))) })
}

// commaList leaves the commas within braces alone, as in 10.0.0.{1,2}.
func commaList(text string) []string {
	inBraces := false
	var items []string
	for word := range strings.SplitSeq(text, ",") {
		if inBraces {
			items[len(items)-1] += "," + word
		} else if word != "" {
			items = append(items, word)
		}
		inBraces = (inBraces || strings.Contains(word, "{")) && !strings.Contains(word, "}")
	}
	return items
}

// catchUp keeps a change from undoing an edit that Reload has not seen yet.
func (a *Accounts) catchUp() {
	readings, err := a.look()
	if err == nil {
		err = a.adopt(readings)
	}
	if err != nil {
		a.log.Error(unusable, "error", err)
	}
}

func (a *Accounts) holders(key string) (paths []string) {
	for _, f := range a.files {
		if slices.ContainsFunc(f.accounts, func(a *rights.Account) bool { return a.AccessKey == key }) {
			paths = append(paths, f.path)
		}
	}
	return paths
}

// edit changes a file and counts its version up, or leaves all as it was.
func (a *Accounts) edit(path string, change func(root *yaml.Node)) error {
	old, err := readFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	before, err := parseDocument(old)
	tree := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	if err == nil {
		// Reading it as values refuses aliases that would make it endless or huge.
		if yaml.Unmarshal(old, new(any)) != nil || yaml.Unmarshal(old, tree) != nil {
			err = errors.New("its YAML cannot be rewritten")
		}
	}
	if err != nil && !errors.Is(err, errEmpty) {
		return fmt.Errorf("%s must be mended first: %w", path, err)
	}
	tree = withoutAliases(tree)
	change(tree.Content[0])
	version := &yaml.Node{Kind: yaml.MappingNode}
	set(version, "counter", bare(strconv.FormatInt(before.version.Counter+1, 10)))
	set(version, "timestamp", bare(strconv.FormatInt(time.Now().UnixMilli(), 10)))
	set(tree.Content[0], "dataVersion", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{version}})

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(tree), encoder.Close()); err != nil {
		return errors.New("the change cannot be written as YAML")
	}
	if text.Len() > maxFileSize {
		return fmt.Errorf("%s would be over %d MiB, which is the limit", path, maxFileSize>>20)
	}
	if _, err := parseDocument(text.Bytes()); err != nil {
		return err
	}
	if err := replaceFile(path, text.Bytes()); err != nil {
		return err
	}
	a.catchUp()
	return nil
}

// replaceFile writes through a link, and in place if the file is a mount of its own.
func replaceFile(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	err := vfs.WritePrivate(vfs.OS(), path, data)
	if !errors.Is(err, syscall.EBUSY) && !errors.Is(err, os.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = errors.Join(f.Truncate(int64(len(data))), f.Sync())
	}
	return errors.Join(err, f.Close())
}

// withoutAliases returns a copy in which a change to one account reaches no other.
func withoutAliases(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return withoutAliases(n.Alias)
	}
	c := *n
	c.Anchor, c.Content = "", nil
	if c.Tag == "!!merge" {
		c.Tag = "" // or it would be spelled out
	}
	for _, child := range n.Content {
		c.Content = append(c.Content, withoutAliases(child))
	}
	return &c
}

func hasKey(key string) func(*yaml.Node) bool {
	return func(account *yaml.Node) bool {
		value := member(account, "accessKey")
		return value != nil && value.Value == key
	}
}

func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if old := member(mapping, key); old != nil {
		if value.Kind == yaml.ScalarNode {
			value.LineComment = old.LineComment
		}
		*old = *value
		return
	}
	mapping.Content = append(mapping.Content, bare(key), value)
}

func bare(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// quoted is text to Java too, whose older YAML takes more words for numbers and booleans.
func quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}

func sequence(items []string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		n.Content = append(n.Content, quoted(item))
	}
	return n
}
