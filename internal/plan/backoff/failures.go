// Package backoff decides when a write that failed, or that someone keeps undoing, is tried again.
package backoff

import (
	"hash/crc32"
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	fightRepairs = 5
	fightWindow  = time.Minute
	longestPause = 10 * time.Minute
	// forgetAfter outlasts every pause.
	forgetAfter = 2 * longestPause
)

// Retries returns the delays after one failure, two failures and so on. With its jitter, the
// longest stays under a minute.
func Retries() wait.DelayFunc {
	return wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: math.MaxInt, Cap: 40 * time.Second}.DelayFunc()
}

// retriesOf is Retries with a jitter that follows from the object's name. It spreads the retries of
// many objects just as well, and the same failures are retried at the same times in every run.
func retriesOf(key object.Key) wait.DelayFunc {
	stretch := 1 + float64(crc32.ChecksumIEEE([]byte(key.String()))%256)/1024
	delays := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 40 * time.Second}.DelayFunc()
	return func() time.Duration { return time.Duration(float64(delays()) * stretch) }
}

// Failures is what the writes of this process have shown. Planning only reads it. A nil Failures is empty.
type Failures map[object.Key]*record

// record is about one version of one manifest.
type record struct {
	digest   string
	lastUsed time.Time

	failure *Failure
	// uid is the live object that the failure is about, or "" for none.
	uid string
	// retries is nil unless the last write failed.
	retries wait.DelayFunc

	reply Reply
	// written is true once the manifest was applied, after which each write is a repair.
	written bool
	repairs []time.Time
	// pause is how long the last fight was left alone.
	pause time.Duration
}

// Failure is a write that is not made until RetryAt.
type Failure struct {
	Message string
	RetryAt time.Time
	// Transient is true when it may end with nobody's help.
	Transient bool
	// Immutable lists the fields that the server said cannot change.
	Immutable []string
	// OnlyBlocked is true when the server would take the write but for its Blockers.
	OnlyBlocked bool
}

// Reply is what the server made of a manifest.
type Reply struct {
	// Fingerprint stands for the differences in it, which are the server's and so accepted.
	Fingerprint string
	At          time.Time
}

func digestOf(action *model.Action) string {
	if action.Entry == nil {
		return ""
	}
	return action.Entry.Digest
}

func uidOf(action *model.Action) string {
	if action.Live == nil {
		return ""
	}
	return action.Live.UID
}

func (f Failures) find(key object.Key, digest string) record {
	if r := f[key]; r != nil && r.digest == digest {
		return *r
	}
	return record{}
}

// LastFailure returns the failure of an action, or nil. It ends when the manifest or the live object is replaced.
func (f Failures) LastFailure(action *model.Action) *Failure {
	if r := f.find(action.Key, digestOf(action)); r.uid == uidOf(action) {
		return r.failure
	}
	return nil
}

// Failed reports whether the last write of this manifest failed.
func (f Failures) Failed(entry *manifest.Entry) bool {
	return f.find(entry.Key, entry.Digest).failure != nil
}

// LastReply returns what the server made of this manifest.
func (f Failures) LastReply(entry *manifest.Entry) Reply {
	return f.find(entry.Key, entry.Digest).reply
}

func (f Failures) use(action *model.Action, now time.Time) *record {
	r := f[action.Key]
	if r == nil || r.digest != digestOf(action) {
		r = &record{digest: digestOf(action)}
		f[action.Key] = r
	}
	r.lastUsed = now
	return r
}

// Record enters the outcome of a write.
func (f Failures) Record(result model.Result, now time.Time) {
	r := f.use(result.Action, now)
	if result.Err != nil {
		if r.retries == nil {
			r.retries = retriesOf(result.Key)
		}
		const longestMessage = 2000
		r.uid = uidOf(result.Action)
		r.failure = &Failure{
			Message: text.Shorten(result.Err.Error(), longestMessage), RetryAt: now.Add(r.retries()),
			Transient: result.Transient, Immutable: result.Immutable, OnlyBlocked: result.OnlyBlocked,
		}
		return
	}
	r.failure, r.retries = nil, nil
	if result.Wrote && result.Key.Kind == object.Namespace && !result.Deletes() {
		f.RetryNow()
	}
	if result.Applied == nil {
		return
	}
	r.reply = Reply{Fingerprint: result.Comparison.Fingerprint, At: now}
	if result.Operation != model.Probe && (r.written || result.Verb == report.Repair) {
		r.repairs = append(r.repairs[max(0, len(r.repairs)-fightRepairs+1):], now)
	}
	r.written = true
}

// RetryNow ends the wait of every failed write. A changed directory or a new Namespace may be what it lacked.
func (f Failures) RetryNow() {
	for _, r := range f {
		if r.retries != nil {
			r.failure.RetryAt = time.Time{}
		}
	}
}

// Expire forgets the objects that have not been written for a long time.
func (f Failures) Expire(now time.Time) {
	maps.DeleteFunc(f, func(_ object.Key, r *record) bool { return now.Sub(r.lastUsed) > forgetAfter })
}

// Delayed is an action that failed too recently to be tried again.
type Delayed struct {
	*model.Action
	Failure *Failure
}
