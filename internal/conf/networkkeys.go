package conf

import "slices"

// Network holds the settings of listeners and of finding name servers.
type Network struct{}

func (b *Broker) networkKeys() table {
	return slices.Concat(
		lack("name server discovery", `
			fetchNameSrvAddrByDnsLookup=false fetchNamesrvAddrByAddressServer=false fetchNamesrvAddrInterval=10000
			rmqAddressServerDomain=jmenv.tbsite.net rmqAddressServerSubGroup=nsaddr updateNameServerAddrPeriod=120000`),
	)
}
