package reconcile

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves /healthz, /readyz and /metrics for [Reconciler.Run]. /healthz fails for a stuck
// loop, and never for an absent API server. /readyz fails while that cannot be reached.
func (r *Reconciler) Handler() http.Handler {
	probe := func(ok func() bool, problem string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if !ok() {
				http.Error(w, problem, http.StatusServiceUnavailable)
				return
			}
			_, _ = fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func() bool { return !r.probes.Stuck(r.client.LastActive(), time.Now()) }, "the loop is stuck"))
	mux.Handle("GET /readyz", probe(r.probes.Ready, "the API server has not answered"))
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.Registry, promhttp.HandlerOpts{}))
	return mux
}
