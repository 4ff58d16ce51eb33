package compare

import (
	"errors"
	"regexp"

	"github.com/goddard-mq/goddard/protocol"
)

var (
	timestampMember = regexp.MustCompile(`"timestamp":[1-9]\d{12}`)
	homeOfFile      = regexp.MustCompile(`"[^"]*/conf/`)
)

var accessRules = []Rule{{
	Name:  "Version of an ACL file",
	Where: "The reply to `GET_BROKER_CLUSTER_ACL_INFO` (52)",
	Holds: "Both list the same files under each server's own directory, with equal counters and valid timestamps. " +
		"Java increments `version` late, so only the form of that field is checked.",
	places: []place{at(`fields/(version|allAclFileVersion)`, protocol.GetBrokerClusterACLInfo)},
	check: func(w *walk, path, want, got string) error {
		if path == "fields/version" {
			return both(whole(`\{"counter":\d+,"timestamp":[1-9]\d{12}\}`), "not a data version")(w, path, want, got)
		}
		plain := func(text string) string {
			return timestampMember.ReplaceAllString(homeOfFile.ReplaceAllString(text, `"conf/`), "a time")
		}
		if plain(want) != plain(got) {
			return errors.New("not the same files and counters")
		}
		return nil
	},
}}
