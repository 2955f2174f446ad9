package ledger

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

const since = `"since":"2026-01-02T03:04:05Z"`

func decode(t *testing.T, text string) Ledger {
	t.Helper()
	l, err := Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestUnknownFieldsSurvive(t *testing.T) {
	for _, c := range []struct {
		name, stored string
		edit         func(*Ledger)
		// want is "" for the stored text.
		want string
	}{
		{name: "at the top", stored: `{"version":1,"path":"/a","batches":{"z":[1,null],"a":{}},"none":null}`},
		{name: "in an addon", stored: `{"version":1,"addons":{"a":{"digest":"d","x":1},"b":{"x":2},"c":{}}}`},
		{name: "in a stale object", stored: `{"version":1,"stale":{"u":{` + since + `,"object":"o","x":1}}}`},
		{name: "in a pause", stored: `{"version":1,"pauses":{"*":{"by":"me",` + since + `,"until":"noon"}}}`},
		{name: "in a release", stored: `{"version":1,"released":{"a\u003cb":{"uids":["u"],"to":"other"}}}`},
		{name: "big numbers", stored: `{"version":1,"addons":{"a":{"n":9007199254740993}},"n":[123456789012345678901234567890,0.10,1e400]}`},
		{
			name:   "in a job that is built afresh",
			stored: `{"version":1,"jobs":{"j":{"digest":"d","outcome":"started","tries":2}}}`,
			edit: func(l *Ledger) {
				l.Jobs = map[string]Job{"j": {Digest: "d", Outcome: JobComplete}, "k": {Digest: "e", Outcome: JobStarted}}
			},
			want: `{"version":1,"jobs":{"j":{"digest":"d","outcome":"complete","tries":2},"k":{"digest":"e","outcome":"started"}}}`,
		},
		{
			name:   "a deleted entry stays deleted",
			stored: `{"version":1,"addons":{"a":{"x":1},"b":{"x":2}},"released":{"a":{"x":3}}}`,
			edit:   func(l *Ledger) { l.Addons = map[string]Record{"b": {}} },
			want:   `{"version":1,"addons":{"b":{"x":2}}}`,
		},
		{
			name:   "a known field that is now zero stays gone",
			stored: `{"version":1,"offer":"2","addons":{"a":{"held":true,"x":1}},"x":2}`,
			edit:   func(l *Ledger) { l.Offer, l.Addons = "", map[string]Record{"a": {}} },
			want:   `{"version":1,"addons":{"a":{"x":1}},"x":2}`,
		},
		{
			name:   "a known field in another case is known",
			stored: `{"version":1,"Offer":"2","Addons":{"a":{"HELD":true,"x":1}}}`,
			edit:   func(l *Ledger) { l.Offer, l.Addons = "", map[string]Record{"a": {}} },
			want:   `{"version":1,"addons":{"a":{"x":1}}}`,
		},
		{
			name:   "they follow the known fields, sorted and compact",
			stored: `{"z": [ 1 ], "unknown": 2, "addons": {"a": null}, "version": 1, "a": 3}`,
			want:   `{"version":1,"addons":{"a":{}},"a":3,"unknown":2,"z":[1]}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			next := decode(t, c.stored)
			if c.edit != nil {
				c.edit(&next)
			}
			if c.want == "" {
				c.want = c.stored
			}
			if got := next.Encode(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			again := decode(t, c.want)
			if got := again.Encode(); got != c.want {
				t.Errorf("a second write gives %s", got)
			}
		})
	}
}

func TestLedgerWithNothingUnknownIsPlainJSON(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	plain := Ledger{
		Version: Format, Path: "/a&b", Kinds: []string{"Pod"}, Addons: map[string]Record{"a": recordAt("d")},
		Stale: map[string]Stale{"u": {Since: at}}, Pause: &Pause{Since: at},
	}
	stored := document{Ledger: plain, Entries: map[string]addonEntry{"a": {Digest: "d"}}, Pauses: map[string]Pause{wholeSet: {Since: at}}}
	compact, _ := json.Marshal(stored)
	indented, _ := json.MarshalIndent(stored, "", " ")
	for _, text := range [][]byte{compact, indented} {
		l := decode(t, string(text))
		if !reflect.DeepEqual(l, plain) {
			t.Errorf("it carries more than its fields: %+v", l)
		}
		if got := l.Encode(); got != string(compact) {
			t.Errorf("got  %s\nwant %s", got, compact)
		}
	}
}

func TestUnreadableLedgerKeepsItsPauses(t *testing.T) {
	const pauses = `"pauses":{"a":{"by":"me","x":1}}`
	for _, text := range []string{`{"version":2,` + pauses + `}`, `{"version":1,"addons":[1],` + pauses + `}`, `{` + pauses + `}`} {
		l, err := Decode(text)
		if paused := l.Paused("a"); err == nil || !paused {
			t.Errorf("%s: paused is %t, and the error %v", text, paused, err)
		}
	}
}

func TestNewEntryTypesNeedNoCode(t *testing.T) {
	type step struct {
		Done bool `json:"done,omitempty"`
	}
	type batch struct {
		step
		Last  *step           `json:"last"`
		Steps map[string]step `json:"steps"`
	}
	unknown := findUnknown(reflect.TypeFor[map[string]batch](),
		[]byte(`{"a":{"done":true,"last":{"x":1},"steps":{"s":{"done":true,"x":2}}},"b":{"last":{"x":3}}}`))
	next, _ := json.Marshal(map[string]batch{"a": {Last: &step{}, Steps: map[string]step{"s": {}}}, "b": {}})
	const want = `{"a":{"last":{"x":1},"steps":{"s":{"x":2}}},"b":{"last":null,"steps":null}}`
	if got := string(unknown.addTo(next)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
