package fleet

import (
	"fmt"
	"strings"
)

const scopeRemedy = "give both `ownership { scope <name> }`, with the same name unless they really are different agents; " +
	"records stay under an agent's old scope, so first copy any with `caddy a2a export` and `import`"

// Places knows which agent stands at each upstream address and base path.
type Places map[[2]string]placed

type placed struct {
	agent    string
	ownScope bool
}

// Add refuses two names for one agent with separate records by default: a
// context that is owned under one name could be claimed under the other.
// ownScope says that the operator chose the agent's ownership scope.
func (p Places) Add(agent string, addresses []string, basePath string, ownScope bool) error {
	for _, address := range addresses {
		key := [2]string{address, basePath}
		if other, taken := p[key]; taken && other.agent != agent && (!other.ownScope || !ownScope) {
			return fmt.Errorf("agents %s and %s have the same upstream and base path: %s", other.agent, agent, scopeRemedy)
		}
		p[key] = placed{agent, ownScope}
	}
	return nil
}

// nested returns the pairs of agents of which one stands below the other's base
// path, unless both have chosen a scope. They may be one agent under two names.
func (p Places) nested() (pairs []string) {
	for place, inner := range p {
		for path := place[1]; path != ""; {
			path = path[:strings.LastIndexByte(path, '/')]
			if outer, taken := p[[2]string{place[0], path}]; taken && (!outer.ownScope || !inner.ownScope) {
				pairs = append(pairs, outer.agent+" and "+inner.agent)
			}
		}
	}
	return pairs
}
