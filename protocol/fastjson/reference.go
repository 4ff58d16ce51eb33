package fastjson

import (
	"strconv"
	"strings"
)

// refKey is the one key of an object that stands for another. Before 5.4.0, Java
// writes such a reference wherever an object occurs for the second time.
const refKey = "$ref"

// span is where a value lies in the text.
type span struct{ start, end int }

// reference consumes a reference, if one comes next, and returns its path.
func (r *reader) reference() (path string, ok bool) {
	if r.peek() != '{' {
		return "", false
	}
	start := r.pos
	r.pos++
	if r.take(`"`+refKey+`"`) && r.take(":") && r.peek() == '"' {
		text, err := r.quoted('"')
		if err == nil && len(text) > 0 && text[0] == '$' && r.take("}") {
			return string(text), true
		}
	}
	r.pos = start
	return "", false
}

// follow calls read at the value that path names, and then returns to its place.
func (r *reader) follow(path string, read func() error) (found bool, err error) {
	pos, depth := r.pos, r.depth
	defer func() { r.pos, r.depth = pos, depth }()
	target, found, err := r.locate(path)
	if !found {
		return false, err
	}
	if err := r.spend(target.end - target.start); err != nil {
		return true, err
	}
	if err := r.descend(); err != nil {
		return true, err
	}
	r.pos = target.start
	return true, read()
}

// locate resolves a path such as $.table.\%RETRY\%g.items[2].
func (r *reader) locate(path string) (at span, found bool, err error) {
	at = span{0, len(r.data)}
	for rest := path[1:]; rest != ""; {
		var step string
		if step, rest, found = cutStep(rest); !found {
			return at, false, nil
		}
		children, err := r.childrenAt(at)
		if err != nil {
			return at, false, err
		}
		if at, found = children[step]; !found {
			return at, false, nil
		}
	}
	return at, true, nil
}

// cutStep takes ".name" or "[index]" from the front of a path.
func cutStep(path string) (step, rest string, ok bool) {
	if path[0] == '[' {
		return strings.Cut(path[1:], "]")
	}
	var name []byte
	i := 1
	for ; i < len(path) && path[i] != '.' && path[i] != '['; i++ {
		if path[i] == '\\' && i+1 < len(path) {
			i++
		}
		name = append(name, path[i])
	}
	return string(name), path[i:], path[0] == '.'
}

// childrenAt indexes a container, once, so that many references cost one pass.
func (r *reader) childrenAt(at span) (map[string]span, error) {
	if children, ok := r.children[at.start]; ok {
		return children, nil
	}
	const entryCost = 64
	children := map[string]span{}
	add := func(name string) error {
		r.peek()
		start := r.pos
		if err := r.skip(); err != nil {
			return err
		}
		children[name] = span{start, r.pos}
		return r.spend(entryCost + r.pos - start)
	}
	var err error
	switch r.pos = at.start; r.peek() {
	case '[':
		err = r.sequence(']', func() error { return add(strconv.Itoa(len(children))) })
	case '{':
		err = r.sequence('}', func() error {
			name, err := r.key()
			if err != nil {
				return err
			}
			return add(string(name))
		})
	default:
		return nil, nil
	}
	if r.children == nil {
		r.children = map[int]map[string]span{}
	}
	r.children[at.start] = children
	return children, err
}
