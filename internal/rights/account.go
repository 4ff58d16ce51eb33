package rights

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// MinKeyLength is the fewest characters that an access key or a secret key has.
	MinKeyLength = 7
	// traceTopic takes sends from every account.
	traceTopic = "RMQ_SYS_TRACE_TOPIC"
)

// An Account is one of ACL 1.0. Its rights are Pub, Sub, both or neither.
type Account struct {
	body.Account
	white                    WhiteList
	topics, groups           map[string]Action
	otherTopics, otherGroups Action
}

// Accounts are the rules of ACL 1.0.
type Accounts struct {
	White WhiteList
	ByKey map[string]*Account
}

// NewAccounts reads the rules as a broker lists them. Of two accounts with one key the first counts.
func NewAccounts(listed body.Accounts) (*Accounts, error) {
	t := &Accounts{ByKey: map[string]*Account{}}
	for _, text := range listed.WhiteList {
		list, err := ParseWhiteList(text)
		if err != nil {
			return nil, fmt.Errorf("globalWhiteRemoteAddresses: %w", err)
		}
		t.White = append(t.White, list...)
	}
	for _, written := range slices.Backward(listed.Accounts) {
		a, _, err := NewAccount(written)
		if err != nil {
			return nil, fmt.Errorf("account %.100q: %w", written.AccessKey, err)
		}
		t.ByKey[a.AccessKey] = a
	}
	return t, nil
}

// authenticate returns no account for a peer on a white list, which as on Java may do anything.
func (t *Accounts) authenticate(c *Claim) (*Account, error) {
	switch account := t.ByKey[string(c.key)]; {
	case t.White.Has(c.Peer):
		return nil, nil
	case !c.IsSigned():
		return nil, refuseAccount("access denied: %s, and %s is on no white list", c.whyUnsigned(), c.Peer)
	case account == nil:
		return nil, refuseAccount("access denied: there is no account %.100q", c.key)
	case account.white.Has(c.Peer):
		return nil, nil
	case !c.fits(account.SecretKey):
		return nil, refuseAccount("access denied: the signature is not that of account %.100q", c.key)
	default:
		return account, nil
	}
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

// NewAccount also returns the words that it took for DENY, as Java does.
func NewAccount(written body.Account) (a *Account, unknown []string, err error) {
	for _, key := range []string{written.AccessKey, written.SecretKey} {
		if len(utf16.Encode([]rune(key))) < MinKeyLength {
			return nil, nil, fmt.Errorf("accessKey and secretKey each need at least %d characters", MinKeyLength)
		}
	}
	a = &Account{Account: written, topics: map[string]Action{}, groups: map[string]Action{}}
	if written.WhiteRemoteAddress != nil {
		if a.white, err = ParseWhiteList(*written.WhiteRemoteAddress); err != nil {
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

func (a *Account) authorize(level Level, needs []need) error {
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
