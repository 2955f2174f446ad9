package history

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// The labels of a version's Secrets.
const (
	// SetLabel names the set, and IDLabel the history within it.
	SetLabel    = object.Prefix + "history-of"
	IDLabel     = object.Prefix + "history"
	numberLabel = object.Prefix + "version"
)

const (
	secretType = object.Prefix + "history"
	headerKey  = "version.json"
	// partBytes leaves room for the header in a Secret's 1 MiB.
	partBytes = 960 << 10
)

func partKey(part int) string { return "objects.json.gz." + strconv.Itoa(part) }

// Secrets returns the objects that hold a version, in the order in which to create them. The last
// has the header, so a version exists only once it is whole.
func (v Entry) Secrets(prefix, set, id string) []tree.Map {
	var secrets []tree.Map
	for chunk := range slices.Chunk(v.packed, partBytes) {
		part := len(secrets) + 1
		name, data := fmt.Sprintf("%s-history-%s-%d", prefix, id, v.Number), tree.Map{partKey(part): base64.StdEncoding.EncodeToString(chunk)}
		if part == v.Parts {
			data[headerKey] = base64.StdEncoding.EncodeToString(tree.Encode(v.Header))
		} else {
			name += "-" + strconv.Itoa(part)
		}
		secrets = append(secrets, tree.Map{
			"apiVersion": "v1", "kind": object.Secret.Kind, "type": secretType, "data": data,
			"metadata": tree.Map{"name": name, "labels": tree.Map{SetLabel: set, IDLabel: id, numberLabel: strconv.Itoa(v.Number)}},
		})
	}
	return secrets
}

// From returns the history that some Secrets hold.
func From(secrets []*object.Object) History {
	h := History{Secrets: map[int][]*object.Object{}}
	for _, secret := range secrets {
		number, _ := strconv.Atoi(secret.Labels[numberLabel])
		h.Secrets[number] = append(h.Secrets[number], secret)
	}
	for _, number := range slices.Sorted(maps.Keys(h.Secrets)) {
		if v, exists := versionIn(h.Secrets[number]); exists {
			v.Number = number
			h.Versions = append(h.Versions, v)
		}
	}
	return h
}

func versionIn(secrets []*object.Object) (v Entry, exists bool) {
	data := map[string][]byte{}
	for _, secret := range secrets {
		var decoded struct{ Data map[string][]byte }
		_ = json.Unmarshal(secret.JSON, &decoded)
		maps.Copy(data, decoded.Data)
	}
	switch err := json.Unmarshal(data[headerKey], &v.Header); {
	case v.Format > Format:
		v.Err = fmt.Errorf("it has the format %d, which needs a newer addon-manager", v.Format)
	case err != nil || v.Format == 0 || v.Parts != len(secrets):
		v.Err = errDamaged
	default:
		for part := range v.Parts {
			v.packed = append(v.packed, data[partKey(part+1)]...)
		}
	}
	return v, data[headerKey] != nil
}
