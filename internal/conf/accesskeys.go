package conf

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// Access holds the settings of access control.
type Access struct {
	ACLEnable    bool
	RocketmqHome string
	PlainACLFile string // under RocketmqHome; from -Drocketmq.acl.plain.file

	AuthenticationEnabled, AuthorizationEnabled     bool
	AuthenticationWhitelist, AuthorizationWhitelist []protocol.Code
	AuthenticationMetadataProvider                  string
	AuthorizationMetadataProvider                   string
	MigrateAuthFromV1Enabled                        bool
	UserRequestsNeedSuperUser                       bool
	// Credentials that were not given have no access key.
	InitAuthenticationUser, InnerClientAuthenticationCredentials acl.Credentials
}

// KeepsUsers reports whether the broker has ACL 2.0's users. It may keep them and
// check nothing, for a proxy that does.
func (a *Access) KeepsUsers() bool {
	return a.ChecksUsers() || a.MigrateAuthFromV1Enabled ||
		a.AuthenticationMetadataProvider != "" || a.AuthorizationMetadataProvider != "" || a.InitAuthenticationUser.AccessKey != ""
}

// ChecksUsers reports whether one of ACL 2.0's checks is on.
func (a *Access) ChecksUsers() bool { return a.AuthenticationEnabled || a.AuthorizationEnabled }

// ChecksAccess reports whether either version of access control is on.
func (a *Access) ChecksAccess() bool { return a.ACLEnable || a.ChecksUsers() }

func (b *Broker) accessKeys() table {
	const (
		authn  = "org.apache.rocketmq.auth.authentication."
		authz  = "org.apache.rocketmq.auth.authorization."
		plugIn = "access control by a Java class of your own"
	)
	builtIn := func(name string, classes ...string) key {
		return guard(name, checked(new(string), "a class name", func(string) bool { return true }), "", plugIn, classes...)
	}
	provider := func(p *string, class string) value {
		return checked(p, "Java's own class, "+class, func(s string) bool { return s == "" || s == class })
	}
	return slices.Concat(
		table{
			honour("aclEnable", boolean(&b.ACLEnable), "false", "Check every request against the accounts of [ACL 1.0](security.md#acl-10).").markImportant(),
			derive("rocketmqHome", optionalText(&b.RocketmqHome), "the parent of the program's directory",
				"The directory that holds `conf/plain_acl.yml` and `conf/acl/`. `-Drocketmq.home.dir` and `ROCKETMQ_HOME` override this key."),
			honour("authenticationEnabled", boolean(&b.AuthenticationEnabled), "false",
				"Require requests to be signed by a user of [ACL 2.0](security.md#acl-20)."),
			honour("authorizationEnabled", boolean(&b.AuthorizationEnabled), "false",
				"Require requests to be signed by a user of ACL 2.0, and check each request against that user's policies."),
			honour("authenticationWhitelist", requestCodes(&b.AuthenticationWhitelist), "",
				"Request codes that need no signature. A request that is checked against policies must still be signed."),
			honour("authorizationWhitelist", requestCodes(&b.AuthorizationWhitelist), "", "Request codes that are not checked against policies."),
			honour("authenticationMetadataProvider", provider(&b.AuthenticationMetadataProvider, authn+"provider.LocalAuthenticationMetadataProvider"), "",
				"Set it to make the broker store users and policies [for a proxy](security.md#users-for-a-proxy), even while authentication and authorization are both off."),
			honour("authorizationMetadataProvider", provider(&b.AuthorizationMetadataProvider, authz+"provider.LocalAuthorizationMetadataProvider"), "",
				"It has the same effect as `authenticationMetadataProvider`."),
			honour("userRequestsNeedSuperUser", boolean(&b.UserRequestsNeedSuperUser), "true",
				"While authentication and authorization are both off, still require a super user's signature on requests that read or change users and policies. With `false`, anyone can read the passwords, as on Java.").onlyOurs(),
			honour("initAuthenticationUser", credentials(&b.InitAuthenticationUser, "username", "password"), "",
				"A super user that the broker creates at startup, unless a user of that name exists. The value is never printed."),
			honour("innerClientAuthenticationCredentials", credentials(&b.InnerClientAuthenticationCredentials, "accessKey", "secretKey"), "",
				"The credentials with which the broker signs its requests to other servers. The broker also creates a super user from them. The value is never printed."),
			honour("migrateAuthFromV1Enabled", boolean(&b.MigrateAuthFromV1Enabled), "false",
				"At each startup, create an ACL 2.0 user for every ACL 1.0 account that does not have one yet."),
			builtIn("authenticationProvider", authn+"provider.DefaultAuthenticationProvider"),
			builtIn("authorizationProvider", authz+"provider.DefaultAuthorizationProvider"),
			builtIn("authenticationStrategy", authn+"strategy.StatelessAuthenticationStrategy", authn+"strategy.StatefulAuthenticationStrategy"),
			builtIn("authorizationStrategy", authz+"strategy.StatelessAuthorizationStrategy", authz+"strategy.StatefulAuthorizationStrategy"),
		},
		unneededKeys("caches of users and policies, since Goddard keeps them all in memory", `
			aclCacheExpiredSecond aclCacheMaxNum aclCacheRefreshSecond statefulAuthenticationCacheExpiredSecond
			statefulAuthenticationCacheMaxNum statefulAuthorizationCacheExpiredSecond statefulAuthorizationCacheMaxNum
			userCacheExpiredSecond userCacheMaxNum userCacheRefreshSecond`),
	)
}

// resolveAccess finds the files of ACL 1.0. Java asks only the environment, where
// its scripts put the folder above their own if nobody else has set one.
func (b *Broker) resolveAccess(l *loader) {
	_, home := l.lookup("rocketmq.home.dir", "ROCKETMQ_HOME")
	b.RocketmqHome = cmp.Or(home, b.RocketmqHome)
	b.PlainACLFile = cmp.Or(l.options["rocketmq.acl.plain.file"], "conf/plain_acl.yml")
	if b.RocketmqHome == "" && (b.ACLEnable || b.MigrateAuthFromV1Enabled) {
		if program, err := os.Executable(); err == nil && l.getenv != nil {
			b.RocketmqHome = filepath.Dir(filepath.Dir(program))
		} else {
			l.fail("", "the files of ACL 1.0 are under rocketmqHome, which is not set")
		}
	}
	if b.ACLEnable && b.ChecksUsers() {
		l.note(slog.LevelWarn, l.where("aclEnable"), "ACL 1.0 and 2.0 are both on, so a request must pass both; Java 5.5 ignores aclEnable")
	}
}

// requestCodes passes over the names of gRPC methods, which a proxy's list has too.
func requestCodes(p *[]protocol.Code) value {
	return value{
		java: javaString, form: "request codes, separated by commas",
		get: func() string {
			words := make([]string, len(*p))
			for i, code := range *p {
				words[i] = strconv.Itoa(int(code))
			}
			return strings.Join(words, ",")
		},
		set: func(s string) bool {
			*p = nil
			for word := range strings.SplitSeq(s, ",") {
				word = strings.TrimSpace(word)
				if n, err := strconv.ParseInt(word, 10, 32); err == nil {
					*p = append(*p, protocol.Code(n))
				} else if word != "" && !strings.HasPrefix(word, "apache.rocketmq.") {
					return false
				}
			}
			return true
		},
	}
}

// credentials reads a JSON object with a name and a secret. Nothing reads it back.
func credentials(p *acl.Credentials, name, secret string) value {
	return value{
		java: javaString, form: `{"` + name + `":"…","` + secret + `":"…"}`, free: true, secret: true,
		get: func() string { return "" },
		set: func(s string) bool {
			var members map[string]string
			if s != "" && fastjson.Unmarshal([]byte(s), &members) != nil {
				return false
			}
			*p = acl.Credentials{AccessKey: members[name], SecretKey: members[secret], SecurityToken: members["securityToken"]}
			return s == "" || (strings.TrimSpace(p.AccessKey) != "" && strings.TrimSpace(p.SecretKey) != "")
		},
	}
}
