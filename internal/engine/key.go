package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// digestKey is what an engine knows of the key under which Secrets enter stored digests. A resync forgets it.
type digestKey struct {
	// read is true once the server has answered, and missing if it had none.
	read, missing bool
	value         string
	// lost is true if the ledger's digests were made with a key that is gone.
	lost bool
}

func (k digestKey) warnings() []string {
	if !k.lost {
		return nil
	}
	return []string{"the Secret with the set's key was missing, so a new one is made; no addon counts as changed by that"}
}

// readKey reports whether the files must be bound again. A process that may not read the key
// must not write other digests in place of those that were made with it.
func (e *engine) readKey(ctx context.Context, needed bool) (bool, error) {
	if e.key.read || !needed {
		return false, nil
	}
	key, err := e.cluster.DigestKey(ctx, false)
	if err != nil && (!apierrors.IsForbidden(err) || e.mayWrite != nil && e.cluster.Ledger().Keyed) {
		return false, fmt.Errorf("cannot read the Secret with the set's key: %w", err)
	}
	e.key = digestKey{read: true, value: key, missing: err == nil && key == ""}
	e.key.lost = e.key.missing && e.cluster.Ledger().Keyed
	e.files.UseKey(key)
	return true, nil
}

// makeKey reports whether the plan must be made again. If it fails, Secrets count by their names until the next resync.
func (p *pass) makeKey(ctx context.Context) (bool, error) {
	if !p.key.missing {
		return false, nil
	}
	if err := p.checkMayWrite(ctx); err != nil {
		return false, err
	}
	p.key.missing = false
	key, _ := p.cluster.DigestKey(ctx, true)
	p.key.value = key
	p.files.UseKey(key)
	return key != "", nil
}
