package prune

import (
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// MustBeNamed is true when approve lifts a hold only for an object that --object names.
func MustBeNamed(hold report.HoldKind, kind object.Kind) bool {
	return hold == report.HoldLeftBehind && object.HoldsData(kind)
}

// HoldsOf returns what approve can lift on a stale object. The first release recorded only the rule.
func HoldsOf(record ledger.Stale) []report.HoldKind {
	byRule := map[int][]report.HoldKind{
		report.RuleGrace: {report.HoldGrace}, report.RuleSuccessors: {report.HoldSuccessor}, report.RuleMassDeletion: {report.HoldMass},
	}
	if record.StaleSince.IsZero() && len(record.Holds) == 0 {
		return byRule[record.Rule]
	}
	return record.Holds
}

// HoldFlag writes the flag of approve that names some holds.
func HoldFlag(holds []report.HoldKind) string {
	names := make([]string, len(holds))
	for i, hold := range holds {
		names[i] = string(hold)
	}
	return "--hold=" + strings.Join(names, ",")
}
