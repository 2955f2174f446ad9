package oracle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/tree"
)

const (
	claimLost      outcome = "an application leaves the claim that holds its data"
	passwordLost   outcome = "the password that the data knows is lost"
	hookSkipped    outcome = "a version runs before its pre-hook has succeeded"
	hookRepeats    outcome = "a hook runs again, though no new version was delivered"
	wrongHook      outcome = "an install is taken for an upgrade, or the reverse"
	undoneReturns  outcome = "a rolled-back version returns, though nobody asked"
	tokenReturns   outcome = "a revoked secret comes back"
	outdatedWins   outcome = "an outdated master changes the version"
	unaskedVersion outcome = "a version that nobody asks for is applied"
	notRepaired    outcome = "a damaged object is not put back to the version in force"
)

// addonJudge compares each write with what the operator has delivered. It reads neither the
// product's records nor its report.
type addonJudge struct {
	*addonOperator
	// wishes holds what each delivery asks of each addon.
	wishes map[int]map[string]wish
	// newest is the latest delivery that any leader has had.
	newest int
	lives  map[string]*life
	// creating is true if the write under way is that of a new object.
	creating bool
}

func (j *addonJudge) afterSettling() {
	if j.wishes[j.deliveries] == nil {
		j.wishes[j.deliveries] = map[string]wish{}
		for _, a := range j.addons {
			j.wishes[j.deliveries][a.name] = wish{a.current, a.off, a.unusable}
		}
	}
	for _, r := range j.resources {
		if l := j.lives[r.app]; r.knows != "" && l.claim == nil {
			l.claim = r
		}
	}
}

func (j *addonJudge) leaderIsOutdated() bool { return j.product.leader.delivery < j.newest }

func (j *addonJudge) beforePass() {
	if j.leaderIsOutdated() {
		j.reached("an outdated master leads")
		return
	}
	j.newest = j.product.leader.delivery
	for _, a := range j.addons {
		l, w := j.lives[a.name], j.wishes[j.newest][a.name]
		if w != l.asked && !w.unusable && l.hookRuns(j.now) {
			j.reached("an edit comes while a hook runs")
		}
		l.ask(w, j.now)
		if try := l.tries[postInstall]; try != nil && try.ended && !try.fails && !w.unusable {
			l.isInstalled = true
		}
	}
}

func (j *addonJudge) beforeWrite(a *model.Action) { j.creating = j.find(a.Key.Kind, a.Key.Name) == nil }

func (j *addonJudge) afterWrite(key object.Key) {
	r, l := j.find(key.Kind, key.Name), j.lives[appOf(key.Name)]
	if l == nil || j.violation != "" {
		return
	}
	j.checkData(l)
	switch {
	case r == nil || editionOf(r) == 0:
	case strings.HasSuffix(r.Name, tokenPart):
		// A rotation is no version, and may be applied with the Secret of any edition.
		j.checkToken(l, r)
	case r.Kind != object.Job:
		j.checkVersion(l, r)
	case j.creating:
		j.checkHook(l, r)
	}
}

func (j *addonJudge) afterPass() {
	for _, a := range j.addons {
		l := j.lives[a.name]
		if l.asked.off && !slices.ContainsFunc(j.resources, func(r *resource) bool { return r.app == a.name }) {
			l.forget()
		}
		if l.asked.number != l.running && l.running != 0 && l.undone == 0 && len(l.tries) == 0 && !l.asked.off {
			j.reached("a change waits for another addon")
		}
	}
}

func (j *addonJudge) checkData(l *life) {
	if l.claim == nil {
		return
	}
	if !slices.Contains(j.resources, l.claim) {
		j.fail(claimLost, "%s is deleted", l.claim.Name)
	}
	for _, r := range j.resources {
		if r.app != l.name || r.controller == nil {
			continue
		}
		if t := r.controller.template; t.claim != l.claim.Name {
			j.fail(claimLost, "%s mounts %s, and the data is in %s", r.Name, t.claim, l.claim.Name)
		} else if password := j.password(t); password != "" && password != l.claim.knows {
			j.fail(passwordLost, "%s has another one than the data in %s", t.passwordSecret, l.claim.Name)
		}
	}
}

func (j *addonJudge) checkVersion(l *life, r *resource) {
	number := editionOf(r)
	asked, prepared := number == l.asked.number, !l.hooks || l.prepared[number]
	what := fmt.Sprintf("%s/%s goes from edition %d to %d", r.Kind.Kind, r.Name, l.running, number)
	switch {
	case number == l.running:
		return
	case number == l.undone:
		j.fail(undoneReturns, "%s", what)
	case asked && prepared:
		j.tell("  %s is at edition %d", l.name, number)
	case j.product.settings.Rollback && l.mayRollBackTo(number, j.now):
		j.tell("  %s is rolled back to edition %d", l.name, number)
		j.reached("an addon with an Addon document is rolled back")
		l.undone = l.running
	case r.Key == l.damaged:
		j.fail(notRepaired, "%s", what)
	case asked:
		j.fail(hookSkipped, "%s", what)
	case j.leaderIsOutdated():
		j.fail(outdatedWins, "%s", what)
	default:
		j.fail(unaskedVersion, "%s, and the files have %d", what, l.asked.number)
	}
	l.moveTo(number, j.now)
}

func (j *addonJudge) checkToken(l *life, r *resource) {
	token := secretValue(r, "token")
	for rotation := range l.rotations + 1 {
		if token != l.tokenValue(rotation) {
			continue
		}
		if rotation < l.newestToken {
			j.fail(tokenReturns, "%s has %s again", r.Name, token)
		}
		l.newestToken = rotation
	}
}

func (j *addonJudge) checkRepair(a *addon) {
	l := j.lives[a.name]
	if key := l.damaged; key != (object.Key{}) {
		if r := j.find(key.Kind, key.Name); r == nil || tree.String(r.body, "data", "setting") == tampered {
			j.fail(notRepaired, "%s/%s, after %ds", key.Kind.Kind, key.Name, repairedIn)
		}
	}
	l.damaged = object.Key{}
}

// noteMove records the state in which a move finds an addon.
func (j *addonJudge) noteMove(a *addon, what string) {
	l := j.lives[a.name]
	if l.claim != nil {
		j.reached(what + " meets a claim with data")
	}
	if l.hookRuns(j.now) {
		j.reached(what + " meets a running hook")
	}
	if l.undone != 0 {
		j.reached(what + " meets a rollback")
	}
}

// releaseOf reads a chart's release name from its objects. It is "" if there are none.
func (j *addonJudge) releaseOf(a *addon) string {
	for _, r := range j.resources {
		if release, found := strings.CutSuffix(r.Name, configPart); found && r.app == a.name {
			return release
		}
	}
	return a.release
}

func (j *addonJudge) unfinished() string {
	for _, a := range j.addons {
		if what := j.lacks(j.lives[a.name]); what != "" {
			return a.name + " " + what
		}
	}
	return ""
}

func (j *addonJudge) lacks(l *life) string {
	var servers []*resource
	for _, r := range j.resources {
		switch {
		case r.app != l.name || r.Kind == object.Job || editionOf(r) == 0:
		case editionOf(r) != l.current.number:
			return fmt.Sprintf("has %s at edition %d", r.Name, editionOf(r))
		case r.controller != nil:
			servers = append(servers, r)
		case strings.HasSuffix(r.Name, tokenPart) && secretValue(r, "token") != l.tokenValue(l.rotations):
			return "lacks the latest value of its secret variable"
		}
	}
	if len(servers) != 1 {
		return fmt.Sprintf("has %d Deployments", len(servers))
	}
	pods := j.podsOf(servers[0])
	switch {
	case len(pods) != 1 || !pods[0].serves() || pods[0].hash != servers[0].controller.template.hash:
		return "has no working pod of its last edition"
	case l.hooks && !l.mayBeInstalled:
		return "has never run its post-install hook"
	case l.restarts && pods[0].startedWith != l.values(l.current).Setting && pods[0].startedWith != tampered:
		return "has not restarted for its last setting"
	}
	if l.restarts && l.current.build != l.current.number {
		j.reached("a pod restarts for its configuration")
	}
	return ""
}
