package conf

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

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
	// The gRPC methods in those two lists, without their service, as in "QueryRoute".
	AuthenticationWhitelistMethods, AuthorizationWhitelistMethods []string

	AuthenticationMetadataProvider string
	AuthorizationMetadataProvider  string
	MigrateAuthFromV1Enabled       bool
	UserRequestsNeedSuperUser      bool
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

// The packages of Java's classes for ACL 2.0.
const (
	authn = "org.apache.rocketmq.auth.authentication."
	authz = "org.apache.rocketmq.auth.authorization."
)

// builtIn is a key that may name only Java's own classes.
func builtIn(name string, classes ...string) key {
	class := checked(new(string), "a class name", func(string) bool { return true })
	return guard(name, class, "", "access control by a Java class of your own", classes...)
}

// commonAccessKeys are those that Goddard has no use for, on a broker or a proxy.
func commonAccessKeys() table {
	return slices.Concat(
		table{
			builtIn("authenticationProvider", authn+"provider.DefaultAuthenticationProvider"),
			builtIn("authorizationProvider", authz+"provider.DefaultAuthorizationProvider"),
			builtIn("authenticationStrategy", authn+"strategy.StatelessAuthenticationStrategy", authn+"strategy.StatefulAuthenticationStrategy"),
			builtIn("authorizationStrategy", authz+"strategy.StatelessAuthorizationStrategy", authz+"strategy.StatefulAuthorizationStrategy"),
		},
		unneededKeys("Java's caches of users and policies", `
			aclCacheExpiredSecond aclCacheMaxNum aclCacheRefreshSecond statefulAuthenticationCacheExpiredSecond
			statefulAuthenticationCacheMaxNum statefulAuthorizationCacheExpiredSecond statefulAuthorizationCacheMaxNum
			userCacheExpiredSecond userCacheMaxNum userCacheRefreshSecond`),
	)
}

func (b *Broker) accessKeys() table {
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
			honour("authenticationWhitelist", whitelist(&b.AuthenticationWhitelist, &b.AuthenticationWhitelistMethods), "",
				"Request codes that need no signature. A request that is checked against policies must still be signed."),
			honour("authorizationWhitelist", whitelist(&b.AuthorizationWhitelist, &b.AuthorizationWhitelistMethods), "", "Request codes that are not checked against policies."),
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
		},
		commonAccessKeys(),
	)
}

// resolveAccess finds the files of ACL 1.0. Java asks only the environment, where
// its scripts put the folder above their own if nobody else has set one.
func (b *Broker) resolveAccess(l *loader) {
	_, home := l.lookup("rocketmq.home.dir", "ROCKETMQ_HOME")
	b.RocketmqHome = cmp.Or(home, b.RocketmqHome)
	b.PlainACLFile = cmp.Or(l.options["rocketmq.acl.plain.file"], "conf/plain_acl.yml")
	if b.RocketmqHome == "" && (b.ACLEnable || b.MigrateAuthFromV1Enabled) {
		b.RocketmqHome = l.programHome()
		if b.RocketmqHome == "" {
			l.fail("", "the files of ACL 1.0 are under rocketmqHome, which is not set")
		}
	}
	if b.ACLEnable && b.ChecksUsers() {
		l.note(slog.LevelWarn, l.where("aclEnable"), "ACL 1.0 and 2.0 are both on, so a request must pass both; Java 5.5 ignores aclEnable")
	}
}

// whitelist reads request codes, and the full names of gRPC methods.
func whitelist(codes *[]protocol.Code, methods *[]string) value {
	const service = "apache.rocketmq.v2.MessagingService/"
	return value{
		java: javaString, form: "request codes, separated by commas; a gRPC method is written as " + service + "QueryRoute",
		get: func() string {
			var words []string
			for _, code := range *codes {
				words = append(words, strconv.Itoa(int(code)))
			}
			for _, method := range *methods {
				words = append(words, service+method)
			}
			return strings.Join(words, ",")
		},
		set: func(s string) bool {
			*codes, *methods = nil, nil
			for word := range strings.SplitSeq(s, ",") {
				word = strings.TrimSpace(word)
				if n, err := strconv.ParseInt(word, 10, 32); err == nil {
					*codes = append(*codes, protocol.Code(n))
				} else if method, ok := strings.CutPrefix(word, service); ok {
					*methods = append(*methods, method)
				} else if method, ok := methodOfMessage(word); ok {
					*methods = append(*methods, method)
				} else if word != "" && !strings.HasPrefix(word, "apache.rocketmq.") {
					return false
				}
			}
			return true
		},
	}
}

// methodOfMessage reads the form in which Java 5.5 lists a gRPC method: the full name of its request.
func methodOfMessage(word string) (method string, ok bool) {
	name, ok := strings.CutPrefix(word, "apache.rocketmq.v2.")
	if name == "TelemetryCommand" {
		return "Telemetry", ok
	}
	method, isRequest := strings.CutSuffix(name, "Request")
	return method, ok && isRequest
}

// AccessOf reads the checks that a broker makes from its settings, as it lists them. A
// white list that cannot be read counts as empty.
func AccessOf(settings map[string]string) (a Access) {
	isOn := func(key string) bool { return strings.EqualFold(strings.TrimSpace(settings[key]), "true") }
	a.ACLEnable, a.AuthenticationEnabled, a.AuthorizationEnabled = isOn("aclEnable"), isOn("authenticationEnabled"), isOn("authorizationEnabled")
	list := func(key string) (codes []protocol.Code, methods []string) {
		if !whitelist(&codes, &methods).set(settings[key]) {
			return nil, nil
		}
		return codes, methods
	}
	a.AuthenticationWhitelist, a.AuthenticationWhitelistMethods = list("authenticationWhitelist")
	a.AuthorizationWhitelist, a.AuthorizationWhitelistMethods = list("authorizationWhitelist")
	return a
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

// ReadCredentials reads a file in the form of mqadmin's tools.yml, which may name nobody.
func ReadCredentials(path string) (acl.Credentials, error) {
	text, err := readFile(path)
	if err != nil {
		return acl.Credentials{}, err
	}
	var file struct {
		AccessKey     string `yaml:"accessKey"`
		SecretKey     string `yaml:"secretKey"`
		SecurityToken string `yaml:"securityToken"`
	}
	// The parser's error may quote the secret.
	if yaml.Unmarshal(text, &file) != nil || (file.AccessKey == "") != (file.SecretKey == "") {
		return acl.Credentials{}, fmt.Errorf("%s: expected the lines \"accessKey: NAME\" and \"secretKey: SECRET\"", path)
	}
	return acl.Credentials(file), nil
}
