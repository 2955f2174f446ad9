package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// approveCommand returns the command that lifts some holds of an addon, or of one of its objects.
func approveCommand(w *model.World, addon string, kinds []report.HoldKind, only *object.Key) string {
	flags := " " + prune.HoldFlag(kinds)
	if only != nil {
		flags += " --object " + text.ShellWord(only.String())
	}
	return addonCommand(w, "approve", addon, flags)
}

func addonCommand(w *model.World, verb, addon, flags string) string {
	command := "addon-manager " + verb
	switch {
	case addon == "":
		return command + flags + w.CommandFlags
	case strings.HasPrefix(addon, "-"):
		return command + flags + w.CommandFlags + " -- " + text.ShellWord(addon)
	}
	return command + " " + text.ShellWord(addon) + flags + w.CommandFlags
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

func reasonsOf(verdicts []prune.Verdict, holds []model.Hold) holdReasons {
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
		add(holdInAddon{h.From.Addon, h.Kind}, h.ID())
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
		var only *object.Key
		if v.Addon == "" || slices.ContainsFunc(kinds, func(kind report.HoldKind) bool {
			return len(s[holdInAddon{v.Addon, kind}]) > 1 || prune.MustBeNamed(kind, v.Kind)
		}) {
			only = &v.Key
		}
		commands[v.UID] = approveCommand(w, v.Addon, kinds, only)
	}
	for _, v := range verdicts {
		if root := v.HeldFor(); root != nil && commands[v.UID] == "" {
			commands[v.UID] = commands[root.UID]
		}
	}
	return commands
}

// holdCommand lifts a hold on a manifest's object, and no other.
func (s holdReasons) holdCommand(w *model.World, h model.Hold) string {
	var only *object.Key
	if len(s[holdInAddon{h.From.Addon, h.Kind}]) > 1 {
		only = &h.Key
	}
	return approveCommand(w, h.From.Addon, []report.HoldKind{h.Kind}, only)
}
