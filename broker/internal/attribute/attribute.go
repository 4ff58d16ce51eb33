// Package attribute applies changes to the attributes of a 5.x topic or group.
// A change is "+name" with a value, or "-name".
package attribute

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

// Rule says what one attribute may be.
type Rule struct {
	Fixed bool // only a creation may set it
	// Check refuses a bad value.
	Check func(value string) error
}

// Rules are the known attributes, by name.
type Rules map[string]Rule

// OneOf checks that a value is one of served. Those in unsupported are values that
// Java takes, for features that Goddard does not have.
func OneOf(served []string, unsupported ...string) func(string) error {
	return func(value string) error {
		switch {
		case slices.Contains(served, value):
			return nil
		case slices.Contains(unsupported, value):
			return Unsupported(value)
		}
		return fmt.Errorf("%.64q is not one of %s", value, strings.Join(served, ", "))
	}
}

// Between checks that a value is a whole number in a range.
func Between(low, high int64) func(string) error {
	return func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < low || n > high {
			return fmt.Errorf("%.64q is not a whole number from %d to %d", value, low, high)
		}
		return nil
	}
}

// Unsupported refuses any value as not supported.
func Unsupported(value string) error {
	return protocol.Errorf(protocol.RequestCodeNotSupported, "%.64q is not supported", value)
}

// Parse reads changes in the form "+name=value,-name".
func Parse(text string) (map[string]string, error) {
	changes := map[string]string{}
	text = strings.TrimRight(text, ",")
	if text == "" {
		return changes, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		key, value, assigns := strings.Cut(item, "=")
		if _, twice := changes[key]; twice {
			return nil, fmt.Errorf("attribute change %.64q is given twice", key)
		}
		if sets := strings.HasPrefix(key, "+"); sets != assigns || (sets && value == "") {
			return nil, fmt.Errorf("attribute change %.64q is neither +name=value nor -name", item)
		}
		changes[key] = value
	}
	return changes, nil
}

// Apply returns current with the changes made. It changes neither.
func (rules Rules) Apply(current, changes map[string]string, creating bool) (map[string]string, error) {
	next := make(map[string]string, len(current))
	maps.Copy(next, current)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		name, sets := strings.CutPrefix(key, "+")
		if !sets {
			var removes bool
			name, removes = strings.CutPrefix(key, "-")
			if !removes {
				return nil, fmt.Errorf("attribute change %.64q starts with neither + nor -", key)
			}
		}
		rule, known := rules[name]
		_, present := current[name]
		_, alsoSet := changes["+"+name]
		switch {
		case !known:
			return nil, fmt.Errorf("there is no attribute %.64q", name)
		case rule.Fixed && !creating:
			return nil, fmt.Errorf("attribute %s can be set only at creation", name)
		case !sets && alsoSet:
			return nil, fmt.Errorf("attribute %s is both set and removed", name)
		case !sets && !present:
			return nil, fmt.Errorf("attribute %s cannot be removed, as it is not set", name)
		case !sets:
			delete(next, name)
			continue
		}
		if err := rule.Check(changes[key]); err != nil {
			return nil, protocol.Annotate(err, "attribute "+name)
		}
		next[name] = changes[key]
	}
	return next, nil
}
