package acl

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	minKeyLength = 7
	// traceTopic takes sends from every account.
	traceTopic = "RMQ_SYS_TRACE_TOPIC"
)

// An account is one of ACL 1.0. Its rights are Pub, Sub, both or neither.
type account struct {
	body.Account
	white                    whiteList
	topics, groups           map[string]Action
	otherTopics, otherGroups Action
}

// parseRights reads a word such as PUB|SUB. One that is not known gives no rights.
func parseRights(word string) (rights Action, known bool) {
	switch strings.TrimSpace(word) {
	case "PUB":
		return Pub, true
	case "SUB":
		return Sub, true
	case "PUB|SUB", "SUB|PUB":
		return Pub | Sub, true
	case "DENY", "":
		return 0, true
	}
	return 0, false
}

// newAccount also returns the words that it took for DENY, as Java does.
func newAccount(written body.Account) (a *account, unknown []string, err error) {
	for _, key := range []string{written.AccessKey, written.SecretKey} {
		if len(utf16.Encode([]rune(key))) < minKeyLength {
			return nil, nil, fmt.Errorf("accessKey and secretKey each need at least %d characters", minKeyLength)
		}
	}
	a = &account{Account: written, topics: map[string]Action{}, groups: map[string]Action{}}
	if written.WhiteRemoteAddress != nil {
		if a.white, err = parseWhiteList(*written.WhiteRemoteAddress); err != nil {
			return nil, nil, fmt.Errorf("whiteRemoteAddress: %w", err)
		}
	}
	rights := func(word string) Action {
		r, known := parseRights(word)
		if !known {
			unknown = append(unknown, word)
		}
		return r
	}
	a.otherTopics, a.otherGroups = rights(written.DefaultTopicPerm), rights(written.DefaultGroupPerm)
	for i, lines := range [][]string{written.GroupPerms, written.TopicPerms} {
		for _, line := range lines {
			name, word, ok := cutRights(line)
			if !ok {
				return nil, nil, fmt.Errorf("%.100q is not of the form name=PUB|SUB", line)
			}
			if group, isRetry := strings.CutPrefix(name, message.RetryPrefix); i == 0 {
				a.groups[name] = rights(word)
			} else if isRetry {
				a.groups[group] = rights(word)
			} else {
				a.topics[name] = rights(word)
			}
		}
	}
	return a, unknown, nil
}

func cutRights(line string) (name, word string, ok bool) {
	words := strings.FieldsFunc(line, func(r rune) bool { return r == '=' })
	if len(words) != 2 {
		return "", "", false
	}
	return strings.TrimSpace(words[0]), strings.TrimSpace(words[1]), true
}

// refuseAccount has the code that 4.x gives, for which a refusal is an exception.
func refuseAccount(format string, args ...any) error {
	return protocol.Errorf(protocol.SystemError, format, args...)
}

func (a *account) authorize(level Level, needs []need) error {
	switch {
	case level == AnyAccount:
		return nil
	// As on Java, an admin that lists any topic or group is held to its lists and defaults.
	case a.Admin && (level != Rights || len(a.topics)+len(a.groups) == 0):
		return nil
	case level == Admin:
		return refuseAccount("access denied: this request needs an admin, and account %.100q is not one", a.AccessKey)
	}
	for _, n := range needs {
		wanted, word := Sub, "SUB"
		if n.actions&Pub != 0 {
			wanted, word = Pub, "PUB"
		}
		listed, other := a.topics, a.otherTopics
		if n.kind == Group {
			listed, other = a.groups, a.otherGroups
		}
		rights, found := listed[n.name]
		if !found {
			rights = other
		}
		if rights&wanted == 0 && (wanted != Pub || n.name != traceTopic) {
			return refuseAccount("access denied: account %.100q has no %s permission on %s %.255q", a.AccessKey, word, strings.ToLower(string(n.kind)), n.name)
		}
	}
	return nil
}

// A document is what one file holds.
type document struct {
	addresses []string
	white     whiteList
	accounts  []*account
	version   body.AccountsVersion // zero if the file has none
	doubts    []string             // what was accepted, but is probably a mistake
}

var errEmpty = errors.New("the file is empty")

// quotation finds where a YAML error quotes the file, which may be a secret.
var quotation = regexp.MustCompile("(?s) ?(`.*`|'.*'|\".*\")")

func parseDocument(data []byte) (*document, error) {
	var written *struct {
		Addresses []string `yaml:"globalWhiteRemoteAddresses"`
		Accounts  []struct {
			AccessKey          string         `yaml:"accessKey"`
			SecretKey          string         `yaml:"secretKey"`
			WhiteRemoteAddress *string        `yaml:"whiteRemoteAddress"`
			Admin              string         `yaml:"admin"`
			DefaultTopicPerm   string         `yaml:"defaultTopicPerm"`
			DefaultGroupPerm   string         `yaml:"defaultGroupPerm"`
			TopicPerms         []string       `yaml:"topicPerms"`
			GroupPerms         []string       `yaml:"groupPerms"`
			Unknown            map[string]any `yaml:",inline"`
		} `yaml:"accounts"`
		Versions []body.AccountsVersion `yaml:"dataVersion"`
	}
	if err := yaml.Unmarshal(data, &written); err != nil {
		text, _, _ := strings.Cut(quotation.ReplaceAllString(err.Error(), ""), " into ")
		return nil, errors.New(strings.Join(strings.Fields(text), " "))
	}
	if written == nil {
		return new(document), errEmpty
	}
	d := &document{addresses: written.Addresses}
	if len(written.Versions) > 0 {
		d.version = written.Versions[0]
	}
	for _, text := range written.Addresses {
		list, err := parseWhiteList(text)
		if err != nil {
			return nil, fmt.Errorf("globalWhiteRemoteAddresses: %w", err)
		}
		d.white = append(d.white, list...)
	}
	for i, w := range written.Accounts {
		admin := false
		switch strings.ToLower(w.Admin) {
		case "true", "yes", "on":
			admin = true
		case "false", "no", "off", "":
		default:
			return nil, fmt.Errorf("account %d: admin is neither true nor false", i+1)
		}
		a, unknown, err := newAccount(body.Account{
			AccessKey: w.AccessKey, SecretKey: w.SecretKey, WhiteRemoteAddress: w.WhiteRemoteAddress, Admin: admin,
			DefaultTopicPerm: w.DefaultTopicPerm, DefaultGroupPerm: w.DefaultGroupPerm, TopicPerms: w.TopicPerms, GroupPerms: w.GroupPerms,
		})
		if err != nil {
			return nil, fmt.Errorf("account %d: %w", i+1, err)
		}
		if len(unknown) > 0 {
			d.doubts = append(d.doubts, fmt.Sprintf("account %d: %.40q is no permission, and counts as DENY", i+1, unknown[0]))
		}
		if len(w.Unknown) > 0 {
			d.doubts = append(d.doubts, fmt.Sprintf("account %d has keys that mean nothing", i+1))
		}
		d.accounts = append(d.accounts, a)
	}
	return d, nil
}
