package conf

// The defaults that are safer than Java's: which of them a server's settings leave in
// force, and which would lock out peers that Java's let in.

import (
	"time"

	"github.com/goddard-mq/goddard/protocol/certs"
)

// A SaferDefault is a setting that no source gives, and that Java would take otherwise.
type SaferDefault struct {
	Key    string `json:"key"`
	Effect string `json:"effect"`
	// Keep is the line that keeps Java's behaviour.
	Keep string `json:"keep"`
	// Lockout is empty unless the settings show peers that this would turn away. It
	// says who they are, and gives the line to add.
	Lockout string `json:"lockout,omitempty"`
}

func (l *loader) safer(d SaferDefault) { l.report.Safer = append(l.report.Safer, d) }

func (l *loader) unset(name string) bool {
	_, given := l.given[name]
	return !given
}

func (b *Broker) noteSaferDefaults(l *loader) {
	if l.unset("flushDiskType") {
		l.safer(SaferDefault{Key: "flushDiskType", Keep: "flushDiskType=ASYNC_FLUSH",
			Effect: "a send is answered once it is synced, which is slower and outlasts a power cut"})
	}
	if l.unset("allAckInSyncStateSet") && b.EnableControllerMode {
		l.safer(SaferDefault{Key: "allAckInSyncStateSet", Keep: "allAckInSyncStateSet=false",
			Effect: "a send is answered once the whole in-sync set has it, so a failover loses none"})
	}
	if b.EarlyCleaning == CleanRead {
		l.safer(SaferDefault{Key: "cleanFileForciblyEnable", Keep: "cleanFileForciblyEnable=true",
			Effect: "on a crowded disk only messages that every group has read go early, and otherwise sends are refused"})
	}
	if l.unset("haAllowedAddresses") && b.GuardsReplication() {
		l.safer(SaferDefault{Key: "haAllowedAddresses", Keep: "haAllowedAddresses=0.0.0.0/0;::/0", Lockout: b.slaveLockout(l),
			Effect: "only the group's own brokers and white-listed addresses can copy the log"})
	}
	if l.unset("userRequestsNeedSuperUser") && b.KeepsUsers() && !b.ChecksUsers() {
		d := SaferDefault{Key: "userRequestsNeedSuperUser", Keep: "userRequestsNeedSuperUser=false",
			Effect: "requests for users and policies need a super user's signature"}
		if b.AuthenticationMetadataProvider != "" || b.AuthorizationMetadataProvider != "" {
			d.Lockout = "a proxy that does not sign as a super user could no longer read users and policies: " +
				"once yours does, add userRequestsNeedSuperUser=true; or add userRequestsNeedSuperUser=false, with which anyone can read the passwords"
		}
		l.safer(d)
	}
	b.noteSaferTLS(l)
}

// slaveLockout finds a master with slaves that it may not know by their addresses.
func (b *Broker) slaveLockout(l *loader) string {
	const advice = ": add haAllowedAddresses=ADDRESS;ADDRESS with the addresses that they connect from"
	if b.DLedger.Enabled { // whose members are known from dLegerPeers
		return ""
	}
	fixed := !b.EnableControllerMode
	if fixed && b.BrokerRole == Slave {
		return ""
	}
	hasSlaves := b.BrokerRole == SyncMaster || b.TotalReplicas > 1
	if fixed && hasSlaves && len(b.NamesrvAddr) == 0 && b.AddressServer() == "" {
		return "with the replication port guarded and no name server to say who the slaves are, they could no longer copy the log" + advice
	}
	// A slave that signs with the brokers' credentials is known at any address.
	twoNetworks := !l.unset("brokerIP1") && !l.unset("brokerIP2") && b.BrokerIP1 != b.BrokerIP2
	if twoNetworks && b.InnerClientAuthenticationCredentials.AccessKey == "" {
		return "with the replication port guarded and brokerIP2 apart from brokerIP1, slaves do not connect from the addresses that they register, " +
			"and may no longer copy the log" + advice
	}
	return ""
}

// noteSaferTLS runs once useTLS is resolved.
func (t *Transport) noteSaferTLS(l *loader) {
	const (
		clients = "clients without a certificate from a trusted authority could no longer use TLS"
		servers = "this server could no longer call servers without a certificate from a trusted authority"
		where   = " to the TLS settings"
	)
	chosen := l.tlsChoices
	serves := t.TLS.Mode != certs.Disabled
	refusesClients := serves && t.TLS.ClientCerts == certs.Require
	refusesServers := t.UseTLS && t.TLS.Client.Verify
	if chosen.testMode && (serves || t.UseTLS) {
		const advice = ": once they have one, add tls.test.mode.enable=false" + where + "; or add tls.test.mode.enable=true, which checks nobody"
		d := SaferDefault{Key: "tls.test.mode.enable", Keep: "tls.test.mode.enable=true", Effect: "the configured certificates are used and verified"}
		if refusesClients {
			d.Lockout = clients + advice
		} else if refusesServers {
			d.Lockout = servers + advice
		}
		l.safer(d)
	}
	verifies := func(key, effect, lockout string, locksOut bool) {
		d := SaferDefault{Key: key, Keep: key + "=false", Effect: effect}
		if locksOut {
			d.Lockout = lockout + ": once they have one, add " + key + "=true" + where + "; or add " + d.Keep + ", which accepts any certificate"
		}
		l.safer(d)
	}
	if chosen.authClient && serves {
		verifies("tls.server.authClient", "a client's certificate is verified", clients, refusesClients)
	}
	if chosen.authServer && t.UseTLS {
		verifies("tls.client.authServer", "a called server's certificate is verified", servers, refusesServers)
	}
}

// Inherit4 is for a store that came from RocketMQ 4.x. It takes 4.x's default where
// 5.x's is less safe: at half the interval, a transaction is given up in half the time.
func (b *Broker) Inherit4() {
	if b.defaultCheckInterval {
		b.TransactionCheckInterval = time.Minute
	}
}
