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

// waysOut returns by UID the narrowest command that lifts what holds each stale object. It names
// the object, unless it would lift only holds with the very same reason anyway.
func waysOut(w *model.World, verdicts []prune.Verdict) map[string]string {
	if !w.Prune {
		return nil
	}
	reasons := map[holdInAddon]sets.Set[string]{}
	for _, v := range verdicts {
		for _, kind := range v.Liftable() {
			group := holdInAddon{v.Addon, kind}
			if reasons[group] == nil {
				reasons[group] = sets.New[string]()
			}
			if kind != report.HoldLeftBehind {
				reasons[group].Insert(v.Holds[0].Reason)
			}
		}
	}
	commands := map[string]string{}
	for _, v := range verdicts {
		kinds := v.Liftable()
		if len(kinds) == 0 {
			continue
		}
		var only *object.Key
		if v.Addon == "" || slices.ContainsFunc(kinds, func(kind report.HoldKind) bool {
			return len(reasons[holdInAddon{v.Addon, kind}]) > 1 || prune.MustBeNamed(kind, v.Kind)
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
func holdCommand(w *model.World, h model.Hold, all []model.Hold) string {
	var only *object.Key
	if slices.ContainsFunc(all, func(other model.Hold) bool {
		return other.Item != h.Item && other.Kind == h.Kind && other.From.Addon == h.From.Addon
	}) {
		only = &h.Key
	}
	return approveCommand(w, h.From.Addon, []report.HoldKind{h.Kind}, only)
}
