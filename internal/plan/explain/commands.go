package explain

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func resumeCommand(w *model.World, addon string) string {
	if w.Ledger.Record(addon).Pause == nil {
		addon = ""
	}
	return hold.Command("resume", w.Ledger.NameOf(addon), w.CommandFlags)
}

func kubectlDelete(key object.Key) string {
	command := "kubectl delete " + strings.ToLower(key.Kind.String()) + " " + text.ShellWord(key.Name)
	if key.Namespace != "" {
		command += " -n " + key.Namespace
	}
	return command
}

type holdInAddon struct {
	addon string
	kind  report.HoldKind
}

// holdReasons holds the reasons for each kind of hold in each addon. A command names its object,
// unless it would lift only holds with the very same reason anyway.
type holdReasons map[holdInAddon]sets.Set[string]

func reasonsOf(verdicts []prune.Verdict, holds []hold.Hold) holdReasons {
	reasons := holdReasons{}
	add := func(group holdInAddon, reason string) {
		if reasons[group] == nil {
			reasons[group] = sets.New[string]()
		}
		reasons[group].Insert(reason)
	}
	for _, v := range verdicts {
		for _, kind := range v.Liftable() {
			if kind != report.HoldLeftBehind {
				add(holdInAddon{v.Addon, kind}, v.Obstacles[0].Reason)
			}
		}
	}
	for _, h := range holds {
		add(holdInAddon{h.Addon, h.Kind}, h.Object.ID())
	}
	return reasons
}

// waysOut returns by UID the narrowest command that lifts what holds each stale object.
func (s holdReasons) waysOut(w *model.World, verdicts []prune.Verdict) map[string]string {
	if !w.Prune {
		return nil
	}
	commands := map[string]string{}
	for _, v := range verdicts {
		kinds := v.Liftable()
		if len(kinds) == 0 {
			continue
		}
		onlyObject := v.Addon == "" || slices.ContainsFunc(kinds, func(kind report.HoldKind) bool {
			return len(s[holdInAddon{v.Addon, kind}]) > 1 || hold.MustBeNamed(kind, v.Kind)
		})
		commands[v.UID] = hold.Hold{Kind: kinds[0], Also: kinds[1:], Addon: v.Addon, Object: v.Key}.Command(w.CommandFlags, onlyObject)
	}
	for _, v := range verdicts {
		if root := v.HeldFor(); root != nil && commands[v.UID] == "" {
			commands[v.UID] = commands[root.UID]
		}
	}
	return commands
}

// line has the command that lifts a hold, and no other.
func (s holdReasons) line(w *model.World, h hold.Hold) report.Hold {
	command := h.Command(w.CommandFlags, len(s[holdInAddon{h.Addon, h.Kind}]) > 1)
	return report.Hold{Kind: h.Kind, Addon: h.Addon, Object: h.Object.Ref(), Reason: h.Reason, Command: command}
}
