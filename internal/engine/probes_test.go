package engine

import (
	"testing"
	"time"
)

func TestLiveness(t *testing.T) {
	now := time.Now()
	long, lately := now.Add(-2*stuckAfter), now.Add(-time.Second)
	for _, c := range []struct {
		reason      string
		busySince   *time.Time
		lastRequest time.Time
		stuck       bool
	}{
		{"an idle loop makes no requests", nil, long, false},
		{"a pass has just begun", &lately, long, false},
		{"a long pass gets answers, or refusals", &long, lately, false},
		{"a long pass gets nowhere", &long, long, true},
	} {
		var p Probes
		p.busySince.Store(c.busySince)
		if got := p.Stuck(c.lastRequest, now); got != c.stuck {
			t.Errorf("%s: got %t", c.reason, got)
		}
	}
}
