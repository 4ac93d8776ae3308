// Package fleet is the set of agents of one config, across all its handlers,
// and what carries over from one config to the next.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/cardcache"
	"github.com/caddya2a/caddy-a2a/internal/ledger"
	"github.com/caddya2a/caddy-a2a/internal/outbound"
)

// Agent is an agent as the whole process knows it.
type Agent struct {
	// Name is "namespace/name".
	Name string
	// Base is the agent's URL at the gateway, without a final slash.
	Base              string
	Upstreams         []string
	Default, Unlisted bool
	Ownership         ledger.Rules
	// Withdrawn is set if the config takes the agent away. It then has neither
	// Cards nor a Presence.
	Withdrawn *card.Withheld
	Cards     *cardcache.Entry
	Presence  *Presence

	definition string
	before     *cardcache.Snapshot
}

// Snapshot returns the agent's state.
func (a *Agent) Snapshot() *cardcache.Snapshot {
	if a.Withdrawn != nil {
		return &cardcache.Snapshot{State: cardcache.Disabled, Reason: a.Withdrawn.Reason, Remedy: a.Withdrawn.Remedy}
	}
	return a.Cards.Snapshot()
}

// Fleet is the agents of one config. Agents are added while the config is
// provisioned, and only read after that.
type Fleet struct {
	Ledger    *ledger.Ledger
	FetchCard FetchCard
	// Emit queues a Caddy event. Its handlers run in the background.
	Emit func(name string, data map[string]any)

	log     *zap.Logger
	agents  map[string]*Agent
	places  Places
	opened  bool
	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// FetchCard says what the management API may fetch a card from.
type FetchCard struct {
	Allowed outbound.Policy
	Timeout time.Duration
}

// DefaultFetchTimeout is the default of FetchCard.Timeout.
const DefaultFetchTimeout = 10 * time.Second

// New returns an empty fleet.
func New(records *ledger.Ledger, log *zap.Logger) *Fleet {
	return &Fleet{Ledger: records, FetchCard: FetchCard{Timeout: DefaultFetchTimeout}, log: log, agents: map[string]*Agent{}, places: Places{}}
}

// Definition is what a handler knows about an agent that it adds.
type Definition struct {
	Agent Agent
	// ID is equal for equal settings, as when one site listens on two ports.
	ID string
	// OwnScope is set if the operator chose the ownership scope.
	OwnScope bool
	Cards    cardcache.Config
}

// Add returns the agent for a definition, and refuses one that contradicts
// another in the config.
func (f *Fleet) Add(d Definition) (*Agent, error) {
	agent := &d.Agent
	if known := f.agents[agent.Name]; known != nil {
		if known.definition != d.ID {
			return nil, fmt.Errorf("agent %s is defined twice, differently: a name means one agent in the whole process", agent.Name)
		}
		return known, nil
	}
	agent.definition = d.ID
	var previous *Agent
	if running := Running(); running != nil {
		previous = running.agents[agent.Name]
	}
	if previous != nil {
		agent.before = previous.Snapshot()
	}
	if agent.Withdrawn == nil {
		if err := f.places.Add(agent.Name, agent.Upstreams, d.Cards.Rules.BasePath, d.OwnScope); err != nil {
			return nil, err
		}
		var cards *cardcache.Entry
		if previous != nil {
			cards = previous.Cards
		}
		d.Cards.Ledger, d.Cards.Log, d.Cards.Emit = f.Ledger, f.log, f.Emit
		agent.Cards, agent.Presence = cardcache.New(d.Cards, cards), enter(agent.Name)
	}
	f.agents[agent.Name] = agent
	return agent, nil
}

// Agent returns the agent called "namespace/name", or nil.
func (f *Fleet) Agent(name string) *Agent { return f.agents[name] }

// Agents returns all agents, by name.
func (f *Fleet) Agents() []*Agent {
	agents := make([]*Agent, 0, len(f.agents))
	for _, name := range slices.Sorted(maps.Keys(f.agents)) {
		agents = append(agents, f.agents[name])
	}
	return agents
}

// started holds the running fleet last. During a reload it has two, and either
// may be the one that stops.
var started struct {
	sync.Mutex
	fleets []*Fleet
}

// Running returns the fleet of the running config, or nil.
func Running() *Fleet {
	started.Lock()
	defer started.Unlock()
	if len(started.fleets) == 0 {
		return nil
	}
	return started.fleets[len(started.fleets)-1]
}

// Open opens the store. One that cannot be opened is tried again in the
// background, unless this is a reload that would trade a working store for it.
func (f *Fleet) Open() error {
	f.opened = true
	f.Ledger.Hold()
	if running := Running(); running != nil && running.Ledger.Location() != f.Ledger.Location() {
		probe, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := f.Ledger.Ping(probe); err != nil && running.Ledger.Ping(probe) == nil {
			return fmt.Errorf("opening the new ownership store %s: %w", f.Ledger.Location(), err)
		}
	}
	return nil
}

// Run makes this the running fleet, and begins to fetch cards and to sweep. It
// is for a config that can no longer fail: one that does must not have replaced
// stored cards, or swept records by its own retention.
func (f *Fleet) Run() {
	ctx, stop := context.WithCancel(context.Background())
	f.stop = stop
	if pairs := f.places.nested(); pairs != nil {
		f.log.Warn("agents share an upstream, one below the other's base path: give both `ownership { scope <name> }`, with the same name if they are one agent, or a context owned under one name can be claimed under the other", zap.Strings("agents", pairs))
	}
	f.stopped.Go(func() { f.Ledger.KeepSwept(ctx) })
	for _, agent := range f.agents {
		if agent.Withdrawn == nil {
			agent.Cards.KeepFresh(ctx, agent.before)
		} else if agent.before == nil || agent.before.Reason != agent.Withdrawn.Reason {
			f.log.Warn("agent disabled", zap.String("agent", agent.Name), zap.String("reason", agent.Withdrawn.Reason), zap.String("remedy", agent.Withdrawn.Remedy))
		}
		agent.before = nil
	}
	started.Lock()
	defer started.Unlock()
	started.fleets = append(started.fleets, f)
}

// Close ends the fleet, whether or not it was started. Agents that no other
// config offers are withdrawn.
func (f *Fleet) Close() {
	started.Lock()
	started.fleets = slices.DeleteFunc(started.fleets, func(other *Fleet) bool { return other == f })
	started.Unlock()
	for _, agent := range f.agents {
		if agent.Presence != nil {
			agent.Presence.leave()
		}
	}
	if f.stop != nil {
		f.stop()
		f.stopped.Wait()
	}
	if f.opened {
		f.Ledger.Release()
	}
}

var (
	errStoreNotReady = errors.New("the ownership store does not answer")
	errCardsNotReady = errors.New("the first round of card fetches has not ended")
	firstRoundEnded  atomic.Bool
)

// Ready returns why a load balancer should send no calls here, or nil.
func (f *Fleet) Ready(ctx context.Context) error {
	if process.Err() != nil {
		return ErrShutdown
	}
	f.Ledger.Hold()
	defer f.Ledger.Release()
	if f.Ledger.Ping(ctx) != nil {
		return errStoreNotReady
	}
	// Once is enough: adding an agent must not take a gateway out of service.
	if !firstRoundEnded.Load() {
		for _, agent := range f.agents {
			if agent.Withdrawn == nil && agent.Cards.Snapshot().LastFetch.IsZero() {
				return errCardsNotReady
			}
		}
		firstRoundEnded.Store(true)
	}
	return nil
}
