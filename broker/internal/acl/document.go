package acl

// The YAML of ACL 1.0.

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol/body"
)

// A document is what one file holds.
type document struct {
	addresses []string
	white     rights.WhiteList
	accounts  []*rights.Account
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
		list, err := rights.ParseWhiteList(text)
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
		a, unknown, err := rights.NewAccount(body.Account{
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
