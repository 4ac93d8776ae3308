package fleet

import (
	"context"
	"errors"
	"sync/atomic"
)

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
