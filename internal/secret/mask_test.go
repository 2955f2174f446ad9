package secret

import (
	"encoding/base64"
	"strconv"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func TestEveryFormIsHidden(t *testing.T) {
	const short, long = `p<"w>d-1`, "first-line-of-a-long-key\nsecond-line"
	var m Mask
	m.Add(short)
	m.Add(long)
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for text, want := range map[string]string{
		"nothing here":             "nothing here",
		"a " + short + short + ".": "a (hidden).",
		strconv.Quote(short):       `"(hidden)"`,
		string(tree.Encode(short)): `"(hidden)"`,
		encoded(short):             "(hidden)",
		strconv.Quote(long):        `"(hidden)"`,
		"cut: " + long[:18] + "…":  "cut: (hidden)…",
		"  second-line":            "  (hidden)",
	} {
		if got := m.Text(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		if got := m.Text(encoded(user + short + "!")); !strings.Contains(got, Hidden) {
			t.Errorf("the base64 of %s and the value gives %s", user, got)
		}
	}
}

func TestOutputs(t *testing.T) {
	m := &Mask{}
	m.Add("Failed")
	r := report.Report{Addons: []report.Addon{{State: report.Failed, Message: "is Failed"}}}
	Hide(m, &r)
	if want := (report.Addon{State: report.Failed, Message: "is (hidden)"}); r.Addons[0] != want {
		t.Errorf("the report has %+v", r.Addons[0])
	}

	before, after := m.Objects(tree.Map{"env": tree.List{"rotated", "same"}, "image": "old"}, tree.Map{"env": tree.List{"same", "Failed"}, "image": "new"})
	if got := string(tree.Encode(tree.List{before, after})); got != `[{"env":["(hidden, former value)","same"],"image":"old"},{"env":["same","(hidden)"],"image":"new"}]` {
		t.Errorf("the objects are %s", got)
	}
}

func TestAHugeValueIsHiddenWhole(t *testing.T) {
	var value strings.Builder
	for i := range 20000 {
		value.WriteString(strconv.Itoa(i))
	}
	mask := &Mask{}
	mask.Add(value.String())
	if got := mask.Text("a " + value.String() + " b"); got != "a (hidden) b" {
		t.Errorf("%d bytes are shown", len(got))
	}
}
