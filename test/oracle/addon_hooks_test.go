package oracle

import "fmt"

func (l *life) hookRuns(now seconds) bool {
	for _, try := range l.tries {
		if now < try.endsAt {
			return true
		}
	}
	return false
}

// checkHook judges a new Job. Only one that has failed may be followed by another for the same delivery.
func (j *addonJudge) checkHook(l *life, r *resource) {
	h, number := hookOf(r), editionOf(r)
	what := fmt.Sprintf("%s starts for edition %d", r.Name, number)
	last := l.tries[h]
	switch {
	case number == l.undone:
		j.fail(undoneReturns, "%s", what)
	case number != l.asked.number && j.leaderIsOutdated():
		j.fail(outdatedWins, "%s", what)
	case number != l.asked.number:
		j.fail(hookRepeats, "%s, and the files have %d", what, l.asked.number)
	case last != nil && (!last.ended || !last.fails):
		j.fail(hookRepeats, "%s", what)
	case h == preUpgrade && !l.mayBeInstalled:
		j.fail(wrongHook, "%s, and no install has completed", what)
	case h != preUpgrade && l.isInstalled:
		j.fail(wrongHook, "%s, and an install has completed", what)
	case h == preUpgrade && l.tries[preInstall] != nil:
		j.fail(hookRepeats, "%s, which was an install", what)
	case last != nil:
		j.reached("a failed hook is tried again")
	}
	l.tries[h] = r.job
	// An upgrade shows that the product counts the addon as installed, and it must stand by that.
	l.isInstalled = l.isInstalled || h == preUpgrade
}

func (j *addonJudge) jobEnds(r *resource) {
	l := j.lives[r.app]
	if r.job.fails {
		j.tell("%s fails for edition %d", r.Name, editionOf(r))
		return
	}
	j.tell("%s succeeds for edition %d", r.Name, editionOf(r))
	if hookOf(r) == postInstall {
		l.mayBeInstalled = true
	} else {
		l.prepared[editionOf(r)] = true
	}
}
