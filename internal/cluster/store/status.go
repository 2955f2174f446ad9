package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	statusKey      = "status.json"
	maxStatusBytes = 256 << 10
	// MaxMessage is the longest message that the status holds whole.
	MaxMessage = 600
)

// ErrNoStatus means that nothing has been published for the set.
var ErrNoStatus = errors.New("no status has been published")

// ReadStatus returns what was last published.
func ReadStatus(ctx context.Context, client *kube.Client, home Home) (report.Report, error) {
	configMap, err := client.Get(ctx, catalog.ConfigMaps, home.Namespace, home.Name())
	if err != nil {
		return report.Report{}, err
	}
	return StatusIn(configMap)
}

// WatchStatus shows the status now and after each change, until ctx ends.
func WatchStatus(ctx context.Context, client *kube.Client, home Home, show func(report.Report) error) error {
	changed := make(chan struct{}, 1)
	statuses := cache.New(client, cache.Options{Changed: cache.Signal(changed)})
	defer statuses.Close()
	query := kube.QueryFor(catalog.ConfigMaps, home.Namespace, home.Name())
	if err := statuses.Select(ctx, []kube.Query{query})[query]; err != nil {
		return err
	}
	statuses.Watch(ctx)
	for shown := (*object.Object)(nil); ; {
		if current := statuses.Get(home.StatusKey()); current != shown {
			shown = current
			status, err := StatusIn(current)
			if err == nil {
				err = show(status)
			}
			if err != nil && !errors.Is(err, ErrNoStatus) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// StatusIn decodes a status ConfigMap, which may be nil.
func StatusIn(configMap *object.Object) (report.Report, error) {
	var r report.Report
	if configMap == nil {
		return r, ErrNoStatus
	}
	err := json.Unmarshal([]byte(tree.String(configMap.Tree(), "data", statusKey)), &r)
	switch {
	case r.Version > report.Version:
		return r, fmt.Errorf("%s has format %d, and this release reads up to %d", configMap.Key, r.Version, report.Version)
	case err != nil || r.Version < 1:
		return r, fmt.Errorf("%s does not hold a status", configMap.Key)
	}
	return r, nil
}

// WriteStatus replaces the ConfigMap, which may be nil, unless only the time would change.
// It returns the ConfigMap as it then is.
func WriteStatus(ctx context.Context, client *kube.Client, home Home, configMap *object.Object, r report.Report) (*object.Object, error) {
	r = Bounded(r)
	if published, err := StatusIn(configMap); err == nil && Same(published, r) {
		return configMap, nil
	}
	return client.SaveConfigMap(ctx, configMap, home.StatusKey(), tree.Map{StatusLabel: home.Set}, statusKey, string(tree.Encode(r)))
}

// Same reports whether two statuses differ in nothing but their time.
func Same(a, b report.Report) bool {
	a.Time, b.Time = time.Time{}, time.Time{}
	return slices.Equal(tree.Encode(a), tree.Encode(b))
}

// Bounded returns the report as it is published. What needs attention is dropped last.
func Bounded(r report.Report) report.Report {
	r.Changes, r.Waiting = []report.Change{}, nil
	r.Addons, r.Stale = slices.Clone(r.Addons), slices.Clone(r.Stale)
	r.Failures, r.Warnings = slices.Clone(r.Failures), slices.Clone(r.Warnings)
	for _, problems := range [][]report.Problem{r.Failures, r.Warnings} {
		for i := range problems {
			problems[i].Message = text.Shorten(problems[i].Message, MaxMessage)
		}
	}
	for i := range r.Addons {
		r.Addons[i].Message = text.Shorten(r.Addons[i].Message, MaxMessage)
	}
	for i := range r.Stale {
		r.Stale[i].Reason = text.Shorten(r.Stale[i].Reason, MaxMessage)
	}
	for limit := 1024; len(tree.Encode(r)) > maxStatusBytes && limit > 0; limit /= 2 {
		r.Addons = keepFirst(r.Addons, limit, &r.Omitted, needsAttention)
		r.Stale = keepFirst(r.Stale, limit/2, &r.Omitted, func(s report.Stale) bool { return s.Command != "" })
		r.Pauses = keepFirst(r.Pauses, limit/2, &r.Omitted, func(p report.Pause) bool { return p.By != "" })
		r.Failures = keepFirst(r.Failures, limit/2, &r.Omitted, func(report.Problem) bool { return true })
		r.Warnings = keepFirst(r.Warnings, limit/4, &r.Omitted, func(report.Problem) bool { return true })
	}
	return r
}

func needsAttention(a report.Addon) bool { return a.State != report.Healthy }

// MostUrgent returns at most limit addons. The healthy ones are left out first.
func MostUrgent(addons []report.Addon, limit int) []report.Addon {
	return keepFirst(addons, limit, new(int), needsAttention)
}

func keepFirst[T any](list []T, limit int, omitted *int, urgent func(T) bool) []T {
	if len(list) <= limit {
		return list
	}
	*omitted += len(list) - limit
	others := slices.DeleteFunc(slices.Clone(list), urgent)
	first := slices.DeleteFunc(slices.Clone(list), func(entry T) bool { return !urgent(entry) })
	return append(first, others...)[:limit]
}
