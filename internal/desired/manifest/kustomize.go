package manifest

import (
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// building serialises builds, since kustomize keeps its schema in a global.
var building sync.Mutex

// build runs kustomize with plugins off, and notes in inputs each file that it reads.
func build(folder string, inputs map[string]uint64) (output []byte, err error) {
	building.Lock()
	defer building.Unlock()
	disk := &guardedDisk{FileSystem: filesys.MakeFsOnDisk(), root: folder, inputs: inputs}
	defer func() {
		// kustomize panics on some malformed input.
		if recover() != nil {
			err = errors.New("it cannot handle these files")
		}
		if disk.refusal != nil {
			err = disk.refusal
		} else if err != nil && disk.sawSecret {
			err = withoutQuotes(err)
		}
		if err != nil {
			err = fmt.Errorf("kustomize: %s", strings.ReplaceAll(err.Error(), folder+string(filepath.Separator), ""))
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, folder)
	if err != nil {
		return nil, err
	}
	return resources.AsYaml()
}

var knownCause = regexp.MustCompile(`lstat \S+: no such file or directory|no matches for Id \S+|already registered id: \S+|external plugins disabled|must specify --enable-helm|unknown field "\w+"|line \d+`)

// withoutQuotes keeps only known phrases: kustomize's errors may quote a whole Secret.
func withoutQuotes(err error) error {
	return errors.New(strings.TrimSpace("the build failed "+strings.Join(knownCause.FindAllString(err.Error(), 1), "")) +
		" [the full message is withheld, since it may quote a Secret: run kubectl kustomize]")
}

func unchanged(inputs map[string]uint64, folder string) bool {
	inFolder := false
	for location, fingerprint := range inputs {
		if data, err := readFile(location); err != nil || maphash.Bytes(seed, data) != fingerprint {
			return false
		}
		inFolder = inFolder || filepath.Dir(location) == folder
	}
	return inFolder
}

// guardedDisk applies the reader's limits to what kustomize reads, and stops a build before
// it can fetch anything: kustomize has no option for that.
type guardedDisk struct {
	filesys.FileSystem
	root      string
	inputs    map[string]uint64
	refusal   error
	sawSecret bool
}

func (g *guardedDisk) ReadFile(location string) ([]byte, error) {
	data, err := readFile(location)
	if errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if err == nil {
		g.inputs[location] = maphash.Bytes(seed, data)
		g.sawSecret = g.sawSecret || strings.Contains(string(data), "kind: Secret") || strings.Contains(string(data), `"Secret"`) || strings.Contains(string(data), "secretGenerator")
		err = g.inspect(location, data)
	}
	if err != nil {
		name, _ := filepath.Rel(g.root, location)
		g.refusal = fmt.Errorf("%s: %s", name, reason(err))
		return nil, err
	}
	return data, nil
}

// inspect leaves syntax errors to kustomize, since a generator's input need not be YAML.
func (g *guardedDisk) inspect(location string, data []byte) error {
	isKustomization := slices.Contains(kustomizationFiles, filepath.Base(location))
	text, fault := toText(data)
	decoder := new(yamlDecoder)
	for _, c := range splitYAML(text) {
		if estimateValues(c.text) > maxDocumentValues {
			return fmt.Errorf("a document with more than %d values", maxDocumentValues)
		}
		value, problem := decoder.decode(c)
		if problem != nil {
			fault = problem
			break
		}
		if isKustomization || tree.String(value, "apiVersion") == "builtin" || strings.HasSuffix(tree.String(value, "kind"), "List") && strings.Contains(string(c.text), "builtin") {
			if err := refuseRemote(value, "", filepath.Dir(location)); err != nil {
				return err
			}
		}
	}
	if fault != nil && (isKustomization || decoder.aliasBytes > maxAliasBytes || fault.message == tooDeep || strings.Contains(string(text), "builtin")) {
		return fmt.Errorf("line %d: %s", fault.line, fault.message)
	}
	// A blank input is most likely being written, and would make its objects look removed.
	if fault == nil && isManifestName(location) && strings.TrimSpace(string(text)) == "" {
		return errors.New("the file is blank")
	}
	return nil
}

var (
	remote = regexp.MustCompile(`(?i)^([^=\s]*=)?(git::|gh:|[a-z][a-z0-9+]*://|github\.com[/:]|[\w.-]+@[\w.-]+[:/])`)
	// pathFields are the fields whose values kustomize loads, in lower case as it ignores case.
	pathFields   = strings.Fields("resources bases components crds configurations path paths files envs env patches patchesstrategicmerge targetfilepath")
	pluginFields = []string{"generators", "transformers", "validators"}
	dataFields   = []string{"commonlabels", "commonannotations", "annotations", "labels", "pairs"}
)

func refuseRemote(value tree.Value, field, folder string) error {
	switch node := value.(type) {
	case tree.Map:
		for name, child := range node {
			if name = strings.ToLower(name); !slices.Contains(dataFields, name) {
				if err := refuseRemote(child, name, folder); err != nil {
					return err
				}
			}
		}
	case tree.List:
		for _, child := range node {
			if err := refuseRemote(child, field, folder); err != nil {
				return err
			}
		}
	case string:
		isPlugin := slices.Contains(pluginFields, field)
		if (isPlugin || slices.Contains(pathFields, field)) && remote.MatchString(node) {
			return fmt.Errorf("%s names a remote address; only local files are read", field)
		}
		if isPlugin {
			return refuseRemotePlugin(node, field, folder)
		}
	}
	return nil
}

// refuseRemotePlugin checks a transformer that is written in line. One that is itself built
// could come out with any address, so it is refused.
func refuseRemotePlugin(entry, field, folder string) error {
	if info, err := os.Stat(filepath.Join(folder, entry)); err == nil && info.IsDir() {
		return fmt.Errorf("%s names a folder; name its files", field)
	}
	for _, c := range splitYAML([]byte(entry)) {
		inline, fault := new(yamlDecoder).decode(c)
		if fault != nil {
			return fmt.Errorf("%s: %s", field, fault.message)
		}
		if err := refuseRemote(inline, "", folder); err != nil {
			return err
		}
	}
	return nil
}
