package output

import (
	"cmp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// maxAddonSeries bounds the series that are labelled with an addon's name.
const maxAddonSeries = 250

// Metrics are one set's Prometheus metrics.
type Metrics struct {
	Registry *prometheus.Registry

	passes, actions               *prometheus.CounterVec
	duration                      prometheus.Histogram
	lastSuccess, leader, failures prometheus.Gauge
	// ofWriters are those that a dry run does not have.
	ofWriters                                         []*prometheus.GaugeVec
	pending                                           *prometheus.GaugeVec
	addons, healthy, rolledBack, stale, pausedSeconds *prometheus.GaugeVec
}

// NewMetrics makes a registry of its own, so that several sets can run in one process.
func NewMetrics(set string) *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("addon_manager_", prometheus.WrapRegistererWith(prometheus.Labels{"set": set}, m.Registry)))
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return add.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	m.passes = add.NewCounterVec(prometheus.CounterOpts{Name: "passes_total", Help: "Passes, by result."}, []string{"result"})
	m.actions = add.NewCounterVec(prometheus.CounterOpts{Name: "actions_total", Help: "Writes, by verb and result."}, []string{"verb", "result"})
	m.duration = add.NewHistogram(prometheus.HistogramOpts{
		Name: "pass_duration_seconds", Help: "How long a pass takes.", Buckets: prometheus.ExponentialBuckets(0.005, 4, 8),
	})
	m.ofWriters = []*prometheus.GaugeVec{gauges("last_success_timestamp_seconds", "When the last pass with no failure ended."), gauges("leader", "1 while this process may write.")}
	m.lastSuccess, m.leader = m.ofWriters[0].WithLabelValues(), m.ofWriters[1].WithLabelValues()
	m.failures = gauges("failures", "Files and objects that have failed.").WithLabelValues()
	m.addons = gauges("addons", "Addons, by state.", "state")
	m.healthy = gauges("addon_healthy", "1 when every object of the addon is applied and healthy.", "addon")
	m.rolledBack = gauges("addon_rolled_back", "1 for an addon that stays at an earlier version than its files have.", "addon")
	m.pending = gauges("pending_changes", "Writes that a dry run would make.")
	add.NewCounterFunc(prometheus.CounterOpts{Name: "dropped_lines_total", Help: "Lines of output that nobody read in time."}, func() float64 { return float64(droppedLines.Load()) })
	m.stale = gauges("stale_objects", "Stale objects, by the prune rule that holds them.", "rule")
	m.pausedSeconds = gauges("paused_since_timestamp_seconds", "When a pause began. The addon * is the whole set.", "addon", "by", "reason")
	m.passes.WithLabelValues(result(true))
	m.passes.WithLabelValues(result(false))
	for _, verb := range report.Verbs() {
		m.actions.WithLabelValues(string(verb), result(true))
		m.actions.WithLabelValues(string(verb), result(false))
	}
	return m
}

func result(ok bool) string {
	if ok {
		return "success"
	}
	return "error"
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Action counts one write.
func (m *Metrics) Action(verb report.Verb, ok bool) {
	m.actions.WithLabelValues(string(verb), result(ok)).Inc()
}

// Pass counts one pass.
func (m *Metrics) Pass(took time.Duration, ok bool) {
	m.passes.WithLabelValues(result(ok)).Inc()
	m.duration.Observe(took.Seconds())
	if ok {
		m.lastSuccess.SetToCurrentTime()
	}
}

// Leading records leadership. A standby has no view of the addons, so it shows none.
func (m *Metrics) Leading(leading bool) {
	m.leader.Set(oneIf(leading))
	if !leading {
		m.Show(report.Report{})
	}
}

// OnlyMonitoring removes the series by which a dry run would pass for a daemon.
func (m *Metrics) OnlyMonitoring() {
	for _, gauge := range m.ofWriters {
		gauge.Reset()
	}
}

// Pending records how many writes a dry run would make.
func (m *Metrics) Pending(changes int) { m.pending.WithLabelValues().Set(float64(changes)) }

func label(value string) string { return text.Shorten(text.Printable(value), 100) }

// Show sets the gauges from a report.
func (m *Metrics) Show(r report.Report) {
	m.failures.Set(float64(len(r.Failures)))
	states, rules := map[report.State]int{}, map[int]int{}
	for _, addon := range r.Addons {
		states[addon.State]++
	}
	for _, state := range report.States() {
		m.addons.WithLabelValues(string(state)).Set(float64(states[state]))
	}
	for _, stale := range r.Stale {
		rules[stale.Rule]++
	}
	for rule := range report.RuleMassDeletion + 1 {
		m.stale.WithLabelValues(strconv.Itoa(rule)).Set(float64(rules[rule]))
	}
	m.healthy.Reset()
	for _, addon := range store.MostUrgent(r.Addons, maxAddonSeries) {
		if addon.State != report.Released && addon.State != report.Skipped {
			m.healthy.WithLabelValues(label(addon.Name)).Set(oneIf(addon.State == report.Healthy || (addon.State == report.Paused || addon.State == report.RolledBack) && addon.Ready == addon.Objects))
		}
	}
	m.rolledBack.Reset()
	for _, hold := range r.Holds[:min(len(r.Holds), maxAddonSeries)] {
		if hold.Kind == report.HoldRollback {
			m.rolledBack.WithLabelValues(label(hold.Addon)).Set(1)
		}
	}
	m.pausedSeconds.Reset()
	for _, pause := range r.Pauses[:min(len(r.Pauses), maxAddonSeries)] {
		if pause.Object.Name == "" {
			m.pausedSeconds.WithLabelValues(label(cmp.Or(pause.Addon, "*")), label(pause.By), label(pause.Reason)).Set(float64(pause.Since.Unix()))
		}
	}
}
