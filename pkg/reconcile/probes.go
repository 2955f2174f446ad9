package reconcile

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// stuckAfter is several times the longest that a request may take.
const stuckAfter = 5 * time.Minute

type probes struct {
	// busySince is when the running pass began, or nil between passes.
	busySince atomic.Pointer[time.Time]
	// ready is true when the last contact with the API server went well.
	ready atomic.Bool
}

// stuck is true for a pass in which no request has ended for a long time. Requests to an absent
// server do end.
func (p *probes) stuck(lastRequest, now time.Time) bool {
	since := p.busySince.Load()
	return since != nil && now.Sub(*since) > stuckAfter && now.Sub(lastRequest) > stuckAfter
}

// Handler serves /healthz, /readyz and /metrics for [Reconciler.Run]. /healthz fails for a stuck
// loop, and never for an absent API server. /readyz fails while that cannot be reached.
func (r *Reconciler) Handler() http.Handler {
	probe := func(ok func() bool, trouble string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if !ok() {
				http.Error(w, trouble, http.StatusServiceUnavailable)
				return
			}
			_, _ = fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func() bool { return !r.probes.stuck(r.client.LastActive(), time.Now()) }, "the loop is stuck"))
	mux.Handle("GET /readyz", probe(r.probes.ready.Load, "the API server has not answered"))
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.Registry, promhttp.HandlerOpts{}))
	return mux
}
