package admin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// StatusReader adds to a set's published status what its publisher cannot say: who leads now, and what has been ordered since.
type StatusReader struct {
	client *kube.Client
	home   store.Home
}

// OpenStatus finds a set's home.
func OpenStatus(ctx context.Context, client *kube.Client, address store.Address) (StatusReader, error) {
	home, _, err := store.Locate(ctx, client, address)
	return StatusReader{client, home}, err
}

// Read returns the status as it is now.
func (r StatusReader) Read(ctx context.Context) (report.Report, error) {
	survey := lease.Survey(ctx, r.client, r.home)
	status, err := store.ReadStatus(ctx, r.client, r.home)
	switch {
	case errors.Is(err, store.ErrNoStatus) && len(survey.Presences) > 0:
		for _, m := range survey.Leadership("").Masters {
			err = fmt.Errorf("%w; %s is %s", err, m.Host, strings.TrimSuffix(string(m.Role)+": "+m.Reason, ": "))
		}
		return status, err
	case errors.Is(err, store.ErrNoStatus):
		return status, fmt.Errorf("%w: %w", err, UnknownSet(ctx, r.client, r.home))
	case err != nil:
		return status, err
	}
	stored, err := r.home.Load(ctx, r.client)
	if stored.ConfigMap != nil && stored.Unreadable == nil {
		status = explain.WithOrders(status, stored.Ledger)
	}
	status.Leadership = survey.Leadership(status.Publisher)
	return status, err
}

// Watch shows the status now and after each change, until ctx ends.
func (r StatusReader) Watch(ctx context.Context, show func(report.Report) error) error {
	changed := make(chan struct{}, 1)
	statuses := cache.New(r.client, cache.Options{Changed: cache.Signal(changed)})
	defer statuses.Close()
	query := kube.QueryFor(catalog.ConfigMaps, r.home.Namespace, r.home.Name())
	if err := statuses.Select(ctx, []kube.Query{query})[query]; err != nil {
		return err
	}
	statuses.Watch(ctx)
	var shown report.Report
	// A leader's death is no event.
	const surveyInterval = 3 * time.Second
	for ticks := time.Tick(surveyInterval); ; {
		switch status, err := r.Read(ctx); {
		case err != nil && shown.Version == 0 && ctx.Err() == nil:
			return err
		case err == nil && !reflect.DeepEqual(status, shown):
			shown = status
			if err := show(status); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-ticks:
		}
	}
}
