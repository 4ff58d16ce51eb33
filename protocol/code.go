package protocol

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Code is a request code or a response code. The two share numbers, and a
// frame's response flag tells which it holds.
type Code int32

// RequestName returns Java's name of a request code, or its number.
func (c Code) RequestName() string {
	if c.IsDLedger() {
		return dledgerNames[c]
	}
	return c.nameIn(requestNames)
}

// ResponseName returns Java's name of a response code, or its number.
func (c Code) ResponseName() string { return c.nameIn(responseNames) }

func (c Code) nameIn(names map[Code]string) string {
	if name, ok := names[c]; ok {
		return name
	}
	return strconv.Itoa(int(c))
}

// RequestCodes lists every request code of RocketMQ's own that has a name, in order.
func RequestCodes() []Code { return slices.Sorted(maps.Keys(requestNames)) }

// Version is a RocketMQ release as frames carry it: its ordinal in Java's list.
type Version int32

// Releases at which the protocol changes.
//
//nolint:revive // the underscores stand for dots
const (
	V3_0_11 Version = 37  // a registration's body holds filter servers
	V3_4_9  Version = 121 // a send's maxReconsumeTimes overrides the group's
	V4_9_4  Version = 401 // routes are standard JSON
	V5_0_0  Version = 413 // a compressed registration holds queue mappings
	V5_3_1  Version = 475 // later clients understand GoAway
	V5_4_0  Version = 493 // JSON is written by fastjson2
	V5_5_0  Version = 513

	// Current is the release that Goddard says it is.
	Current = V5_5_0
)

// Language is the programming language that a peer says it is written in.
type Language uint8

// The languages of the official clients.
const (
	Java  Language = 0
	CPP   Language = 1
	Other Language = 7
	Go    Language = 9
)

var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY",
	"OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

// String returns the name that JSON headers carry.
func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = Other
	}
	return languageNames[l]
}

// LanguageNamed reads a name or a number. An unknown one is no error in Java.
func LanguageNamed(name []byte) Language {
	for i, known := range languageNames {
		if string(name) == known {
			return Language(i)
		}
	}
	for i, known := range languageNames {
		if strings.EqualFold(string(name), known) {
			return Language(i)
		}
	}
	if n, ok := ParseInt(name); ok && n >= 0 && n < int64(len(languageNames)) {
		return Language(n)
	}
	return Other
}
