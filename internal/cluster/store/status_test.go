package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func hugeReport() report.Report {
	r := report.New("a")
	for i := range 20_000 {
		r.Addons = append(r.Addons, report.Addon{Name: fmt.Sprint("addon-\xff\n", i), State: report.Healthy})
	}
	r.Addons[19_999].State = report.Failed
	for range 2000 {
		r.Failures = append(r.Failures, report.Problem{Message: strings.Repeat("<", 5000)})
	}
	return r
}

func TestStatusIsBounded(t *testing.T) {
	bounded := Bounded(hugeReport())
	if size := len(tree.Encode(bounded)); size > maxStatusBytes {
		t.Errorf("it has %d bytes", size)
	}
	if kept := len(bounded.Addons) + len(bounded.Failures); kept+bounded.Omitted != 22_000 || len(bounded.Failures) == 0 || bounded.Addons[0].State != report.Failed {
		t.Errorf("kept %d, omitted %d, first %+v", kept, bounded.Omitted, bounded.Addons[0])
	}
}
