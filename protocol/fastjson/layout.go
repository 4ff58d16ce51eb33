package fastjson

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

var valueType = reflect.TypeFor[Value]()

// layout is how a struct type maps to an object.
type layout struct {
	fields  []field // in the order of their names
	byName  map[string]*field
	unknown []int // the index of the field that keeps other members, or nil
}

type field struct {
	name     string
	index    []int
	omitZero bool
	inline   bool
}

// layouts remembers layoutOf, a pure function.
var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if l, ok := layouts.Load(t); ok {
		return l.(*layout)
	}
	l := &layout{byName: map[string]*field{}}
	for _, f := range reflect.VisibleFields(t) {
		tag, ok := f.Tag.Lookup("fastjson")
		if !ok {
			continue
		}
		name, option, _ := strings.Cut(tag, ",")
		switch option {
		case "unknown":
			l.unknown = f.Index
		case "", "omitzero", "inline":
			l.fields = append(l.fields, field{name, f.Index, option == "omitzero", option == "inline"})
		default:
			panic("fastjson: unknown option in the tag of " + t.String() + "." + f.Name)
		}
	}
	slices.SortFunc(l.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	for i := range l.fields {
		l.byName[l.fields[i].name] = &l.fields[i]
	}
	layouts.Store(t, l)
	return l
}
