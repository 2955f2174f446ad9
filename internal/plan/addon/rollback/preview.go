package rollback

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Effect is what a rollback would do to one object. Before is nil for one that is missing, and After for one that becomes stale.
type Effect struct {
	object.Key
	Before, After tree.Map
}

// Preview compares a version with the addon's live objects.
func Preview(set string, version *manifest.Restoration, objects, autoscalers []*object.Object) (effects []Effect, _ error) {
	live := map[object.Key]*object.Object{}
	for _, o := range objects {
		live[o.Key] = o
	}
	for _, m := range version.Manifests {
		o := live[m.Key]
		delete(live, m.Key)
		intent := diff.Intent{
			Manifest: m, Set: set, Restart: diff.Restart{Given: true, Mark: version.Restarts[m.Key]},
			Autoscaled: slices.ContainsFunc(autoscalers, func(a *object.Object) bool { return a.Target == m.Key }),
		}
		switch {
		case o == nil:
			effects = append(effects, Effect{m.Key, nil, intent.Body()})
		case m.Mode() == object.EnsureExists || o.AppliedDigest == m.Digest && (o.Workload == nil || o.Workload.Restart == intent.Restart.Mark):
		default:
			merged, err := intent.Expected(o)
			if err != nil {
				return nil, err
			}
			effects = append(effects, Effect{m.Key, o.Tree(), merged})
		}
	}
	for _, o := range objects {
		if live[o.Key] != nil && MayBelong(o) && !object.HoldsData(o.Kind) && !slices.Contains(version.Untouched, o.Key) {
			effects = append(effects, Effect{o.Key, o.Tree(), nil})
		}
	}
	return effects, nil
}
