package oracle

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	stored "github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

var home = store.Home{Namespace: namespace, Set: object.DefaultSet}

// records is what the product keeps in the cluster for itself. No outcome reads it.
// It is safe for concurrent use.
type records struct {
	mu sync.Mutex
	// ledger is "" until one is stored.
	ledger string
	// storedDelivery is the latest for which a leader has stored one.
	storedDelivery int
	status         report.Report
	// secrets holds the histories, the memories and the versions in force, by name.
	secrets map[string]*object.Object
	writes  int
	// key is "" while its Secret is missing. keys counts those that were made.
	key  string
	keys int
}

func (r *records) ledgerText() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger
}

// replaceLedger reports false if another writer came first.
func (r *records) replaceLedger(before, next string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ledger != before {
		return false
	}
	r.ledger = next
	return true
}

// ledgerCopy is the ledger as one reader last decoded it.
type ledgerCopy struct {
	text  string
	state ledger.State
}

func (c *ledgerCopy) load(text string) (changed bool) {
	if changed = text != c.text; !changed && c.state.Encoded != "" {
		return false
	}
	c.text, c.state = text, ledger.State{Exists: text != ""}
	if c.state.Exists {
		c.state.Ledger, c.state.Unreadable = ledger.Decode(text)
	}
	c.state.Encoded = c.state.Encode()
	return changed
}

func (r *records) digestKey(create bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.key == "" && create {
		r.keys++
		r.key = "key-number-" + strconv.Itoa(r.keys)
	}
	return r.key
}

func (r *records) secret(name string) *object.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.secrets[name]
}

func (r *records) putSecret(body tree.Map) *object.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	if prefix := tree.String(body, "metadata", "generateName"); prefix != "" {
		tree.Set(body, prefix+strconv.Itoa(r.writes), "metadata", "name")
	}
	tree.Set(body, namespace, "metadata", "namespace")
	tree.Set(body, "uid-"+tree.String(body, "metadata", "name"), "metadata", "uid")
	tree.Set(body, strconv.Itoa(r.writes), "metadata", "resourceVersion")
	secret := parse(object.Secret, tree.Encode(body))
	if r.secrets == nil {
		r.secrets = map[string]*object.Object{}
	}
	r.secrets[secret.Name] = secret
	return secret
}

func (r *records) deleteSecrets(secrets ...*object.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.secrets, func(name string, _ *object.Object) bool {
		return slices.ContainsFunc(secrets, func(s *object.Object) bool { return s != nil && s.Name == name })
	})
}

func (r *records) historySecrets(id string) []*object.Object { return r.labelled(stored.IDLabel, id) }

// labelled takes "" for any value.
func (r *records) labelled(label, value string) (found []*object.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.secrets)) {
		if of := r.secrets[name].Labels[label]; of != "" && (value == "" || of == value) {
			found = append(found, r.secrets[name])
		}
	}
	return found
}

// OpenLedger starts each pass.
func (v *view) OpenLedger(context.Context, bool) (fresh bool, _ error) {
	v.dirty = false
	v.witness.beforePass()
	v.held.load(v.records.ledgerText())
	return false, nil
}

func (v *view) ReloadLedger(context.Context) (changed bool, _ error) {
	return v.held.load(v.records.ledgerText()), nil
}

func (v *view) Ledger() ledger.State { return v.held.state }

func (v *view) SaveLedger(ctx context.Context, next ledger.Ledger) (saved bool, _ error) {
	// A leader that dies before it has stored anything of a new delivery has not moved the set on, though the judge has seen it read the files.
	hasNews := v.master.delivery > v.records.storedDelivery && slices.ContainsFunc(v.masters, func(m *master) bool { return m.delivery < v.master.delivery })
	if !hasNews && v.dies() || v.crashed {
		return false, ctx.Err()
	}
	v.records.storedDelivery = max(v.records.storedDelivery, v.master.delivery)
	saved = v.records.replaceLedger(v.held.text, next.Encode())
	v.held.load(v.records.ledgerText())
	return saved, nil
}

func (v *view) Status(context.Context) (report.Report, error) { return v.records.status, nil }

func (v *view) WriteStatus(_ context.Context, status report.Report) error {
	v.records.status = status
	return nil
}

func (v *view) LoadHistory(_ context.Context, id string) (stored.History, error) {
	return stored.From(v.records.historySecrets(id)), nil
}

func (v *view) AddVersion(_ context.Context, id string, before stored.History, version stored.Entry) error {
	v.records.deleteSecrets(before.Secrets[version.Number]...)
	for _, secret := range version.Secrets(home.Name(), home.Set, id) {
		v.records.putSecret(secret)
	}
	return nil
}

func (v *view) RemoveVersion(_ context.Context, from stored.History, number int) error {
	v.records.deleteSecrets(from.Secrets[number]...)
	return nil
}

func (v *view) DeleteHistory(_ context.Context, id string) error {
	v.records.deleteSecrets(v.records.historySecrets(id)...)
	return nil
}

func (v *view) LoadApplied(context.Context) ([]*object.Object, error) {
	return v.records.labelled(applied.Label, home.Set), nil
}

func (v *view) SaveApplied(ctx context.Context, before []applied.Secret, copies []*applied.Copy) ([]applied.Secret, error) {
	create, remove := applied.Rewrite(before, copies, home.Name(), home.Set)
	for _, body := range create {
		if v.dies() {
			return before, ctx.Err()
		}
		v.records.putSecret(body)
	}
	for _, secret := range remove {
		if v.dies() {
			return before, ctx.Err()
		}
		v.records.deleteSecrets(secret.Object)
	}
	after, _ := applied.From(v.records.labelled(applied.Label, home.Set))
	return after, nil
}

func (v *view) DigestKey(_ context.Context, create bool) (string, error) {
	return v.records.digestKey(create), nil
}
