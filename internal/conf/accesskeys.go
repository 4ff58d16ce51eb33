package conf

import "slices"

// Access holds the settings of access control.
type Access struct{}

func (b *Broker) accessKeys() table {
	return slices.Concat(
		table{
			guardOff("aclEnable", "access control").vital(),
			guardOff("authenticationEnabled", "access control"),
			guardOff("authorizationEnabled", "access control"),
		},
		needless("details of features that stop the start when turned on", `
			aclCacheExpiredSecond aclCacheMaxNum aclCacheRefreshSecond authenticationMetadataProvider
			authenticationProvider authenticationStrategy authenticationWhitelist authorizationMetadataProvider
			authorizationProvider authorizationStrategy authorizationWhitelist initAuthenticationUser
			innerClientAuthenticationCredentials migrateAuthFromV1Enabled statefulAuthenticationCacheExpiredSecond
			statefulAuthenticationCacheMaxNum statefulAuthorizationCacheExpiredSecond statefulAuthorizationCacheMaxNum
			userCacheExpiredSecond userCacheMaxNum userCacheRefreshSecond`),
	)
}
