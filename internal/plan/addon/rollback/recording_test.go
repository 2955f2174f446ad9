package rollback

import (
	"fmt"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/history"
)

// content takes objects as name=image for a Deployment, and name:value for a ConfigMap.
func content(objects ...string) (c history.Content) {
	for _, o := range objects {
		if name, image, found := strings.Cut(o, "="); found {
			c.Objects = append(c.Objects, history.Object{ID: "Deployment.apps/ns/" + name, Manifest: fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"image":%q}]}}}}`, image)})
		} else {
			name, value, _ := strings.Cut(o, ":")
			c.Objects = append(c.Objects, history.Object{ID: "ConfigMap/ns/" + name, Manifest: fmt.Appendf(nil, `{"data":{"key":%q}}`, value)})
		}
	}
	return c
}

func TestDescribe(t *testing.T) {
	for want, c := range map[string][2]history.Content{
		"coredns 1.12.1, 2 objects":                {{}, content("dns=example.com:5000/coredns:1.12.1", "a:1")},
		"coredns 1.12.1 -> 1.13.0, 2 more objects": {content("dns=coredns:1.12.1"), content("dns=coredns:1.13.0", "a:1", "b:1")},
		"ConfigMap/a changed, 1 fewer object":      {content("a:1", "b:1"), content("a:2")},
		"2 objects changed":                        {content("a:1", "b:1"), content("a:2", "b:2")},
		"1 object replaced":                        {content("old=dns"), content("new=dns")},
		"a/dns:1 -> b/dns:1":                       {content("dns=a/dns:1"), content("dns=b/dns:1")},
		"dns latest -> sha256:0123456789ab":        {content("dns=dns"), content("dns=dns@sha256:0123456789abcdef")},
		"no change":                                {content("a:1"), content("a:1")},
	} {
		if got := Describe(c[0], c[1]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// stored has a version for each letter: h is healthy, and u is not. Version n is the ConfigMap a:n.
func stored(outcomes string) history.History {
	h := history.History{Secrets: map[int][]*object.Object{}}
	for i, letter := range outcomes {
		outcome := map[rune]history.Outcome{'h': history.Healthy, 'u': history.Unhealthy}[letter]
		v, _ := history.New(history.Header{Number: i + 1, Outcome: outcome}, content(fmt.Sprint("a:", i+1)))
		h.Versions, h.Secrets[i+1] = append(h.Versions, v), nil
	}
	return h
}

func TestAddTo(t *testing.T) {
	for name, c := range map[string]struct {
		outcomes, live string
		recording      Recording
		want           string
	}{
		"the first":                  {"", "a:1", Recording{}, "new 1, drop []"},
		"the sixth":                  {"hhhhh", "a:6", Recording{}, "new 6, drop [1]"},
		"the last healthy one stays": {"hhuuuuu", "a:8", Recording{}, "new 8, drop [1 3]"},
		"one in use stays":           {"hhhhh", "a:6", Recording{Keep: 1}, "new 6, drop []"},
		"again after a crash":        {"hu", "a:2", Recording{}, "old 2, drop []"},
		"the same, but now failing":  {"hh", "a:2", Recording{}, "new 3, drop []"},
		"a change that never began":  {"hh", "a:2", Recording{Partial: true}, "old 2, drop []"},
	} {
		c.recording.Header.Outcome = history.Unhealthy
		added, err := c.recording.AddTo(stored(c.outcomes), content(c.live))
		if got := fmt.Sprint(map[bool]string{true: "new ", false: "old "}[added.Version != nil], added.Number, ", drop ", added.Surplus); err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		outcomes, live string
		asked, want    int
	}{
		"the last healthy one":     {"hhuu", "a:5", 0, 2},
		"not what runs already":    {"hhu", "a:2", 0, 1},
		"none was healthy":         {"uu", "a:3", 0, 0},
		"an unhealthy one by name": {"hu", "a:3", 2, 2},
		"one that does not exist":  {"hu", "a:3", 7, 0},
	} {
		if got, _, err := (Timeline{Stored: stored(c.outcomes), live: content(c.live)}).Choose(c.asked); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%s: got %d and %v, want %d", name, got, err, c.want)
		}
	}
}
