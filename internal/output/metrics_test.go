package output

import (
	"fmt"
	"testing"

	"github.com/addonmanager/addon-manager/pkg/report"
)

func TestMetricLabelsAreBounded(t *testing.T) {
	m := NewMetrics("a")
	r := report.New("a")
	for i := range 20_000 {
		r.Addons = append(r.Addons, report.Addon{Name: fmt.Sprint("addon-\xff\n", i), State: report.Healthy})
	}
	m.Show(r)
	families, err := m.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	most := 0
	for _, family := range families {
		most = max(most, len(family.GetMetric()))
	}
	if most != maxAddonSeries {
		t.Errorf("a metric has %d series", most)
	}
}
