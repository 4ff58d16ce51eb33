package controller

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
)

// ErrMinority means that exports are too few to be sure of holding every decision.
var ErrMinority = errors.New("a member that is left out may have later decisions")

// Import creates the store of a new member from exports, by their file names, and
// returns a description of what it holds. Every member must be given the same exports.
//
// Of several it takes the one with the latest log. If they are a majority of their
// quorum, that holds all that the quorum decided. With fewer it fails with ErrMinority,
// unless minority is set.
func Import(cfg *conf.Controller, files map[string][]byte, minority bool) (string, error) {
	names := slices.Sorted(maps.Keys(files))
	exports, seen := map[string]*export{}, map[string]string{}
	for _, name := range names {
		e, err := decodeExport(files[name])
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		exports[name] = e
		if first := exports[names[0]]; e.Source != first.Source || e.Quorum != first.Quorum || !slices.Equal(e.Members, first.Members) {
			return "", fmt.Errorf("%s and %s come from different quorums", names[0], name)
		}
		if other, again := seen[e.Member]; again {
			return "", fmt.Errorf("%s and %s come from the same member", other, name)
		}
		seen[e.Member] = name
	}
	if len(names) == 0 {
		return "", errors.New("there is nothing to import")
	}
	chosen := slices.MaxFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(exports[a].Term, exports[b].Term), cmp.Compare(exports[a].Index, exports[b].Index))
	})
	e := exports[chosen]
	if need := len(e.Members)/2 + 1; len(names) < need && !minority {
		return "", fmt.Errorf("the old quorum had %d members, so the exports of %d are needed: %w", len(e.Members), need, ErrMinority)
	}
	if err := quorum.Create(quorumConfig(cfg), e.Groups); err != nil {
		return "", err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Member %s now has, from %s:\n", cfg.Self, chosen)
	for _, g := range e.Groups {
		master := "no master"
		if g.Master != 0 {
			master = fmt.Sprint("master ", g.Master)
		}
		fmt.Fprintf(&text, "  %s: brokers %v, %s in epoch %d, in sync %v in epoch %d\n", g.Name, g.IDs(), master, g.Epoch, g.InSync, g.SetEpoch)
	}
	if len(e.Groups) == 0 {
		text.WriteString("  no groups\n")
	}
	return text.String(), nil
}

func decodeExport(text []byte) (*export, error) {
	var version struct{ Format int }
	if err := json.Unmarshal(text, &version); err != nil {
		return nil, fmt.Errorf("this is not what `goddard controller export` writes: %w", err)
	}
	if version.Format != exportFormat {
		return nil, fmt.Errorf("it has format %d, and this release knows only format %d", version.Format, exportFormat)
	}
	e := new(export)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a slip in editing must not drop an epoch
	if err := decoder.Decode(e); err != nil {
		return nil, err
	}
	switch {
	case !slices.Contains([]string{fromDLedger, fromGoddard, fromLeader}, e.Source):
		return nil, fmt.Errorf("its source, %.64q, is unknown", e.Source)
	case e.Source != fromLeader && !slices.Contains(e.Members, e.Member):
		return nil, fmt.Errorf("its member, %.64q, is not one of its quorum", e.Member)
	case len(e.Groups) > election.MaxGroups:
		return nil, fmt.Errorf("it has more than the limit of %d groups", election.MaxGroups)
	case slices.Contains(e.Groups, nil):
		return nil, errors.New("a group is null")
	}
	slices.SortFunc(e.Groups, func(a, b *election.Group) int { return strings.Compare(a.Name, b.Name) })
	for i, g := range e.Groups {
		if err := g.Check(); err != nil {
			return nil, fmt.Errorf("group %.200q: %w", g.Name, err)
		}
		if i > 0 && g.Name == e.Groups[i-1].Name {
			return nil, fmt.Errorf("group %q is there twice", g.Name)
		}
	}
	return e, nil
}
