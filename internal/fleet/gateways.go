package fleet

import "go.uber.org/zap"

const laterBlockWarning = "several a2a blocks have one public_url: within a site, the first answers for the catalog and for its whole prefix, which hides the agents of the others; put all agents in one block"

// AddGateway notes that a handler serves publicURL, and reports whether another
// came first. id is equal for handlers with the same prefix and agents, as when
// one site listens on two ports.
//
// Two that differ get a warning and no error, since matchers or separate sites
// can give each its own requests.
func (f *Fleet) AddGateway(publicURL, id string) (later bool) {
	first, taken := f.gateways[publicURL]
	if !taken {
		f.gateways[publicURL] = id
	}
	if later = taken && first != id; later {
		f.log.Warn(laterBlockWarning, zap.String("public_url", publicURL))
	}
	return later
}
