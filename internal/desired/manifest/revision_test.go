package manifest

import "testing"

func TestRevisionOrder(t *testing.T) {
	ascending := []Revision{"", "0.9", "v1.2.0-rc.1", "1.2.0", "1.10.0", "2", "10", "20261225"}
	for i, a := range ascending {
		for j, b := range ascending {
			if got := a.OlderThan(b); got != (i < j) {
				t.Errorf("%q older than %q: got %t", a, b, got)
			}
		}
	}
}
