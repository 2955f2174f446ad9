package chart

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// prepared is a chart with its dependencies chosen, its values checked and its templates guarded.
type prepared struct {
	chart        *helm.Chart
	capabilities *common.Capabilities
	definitions  []*manifest.Manifest
	// usesRelease is true when a template may ask whether this is an install, or for the revision.
	usesRelease, usesCapabilities, generatesCertificates bool
}

var (
	releaseState = regexp.MustCompile(`\.(IsInstall|IsUpgrade)\b|Release\.Revision\b`)
	certificates = regexp.MustCompile(`\bgen(CA|SelfSignedCert|SignedCert)`)
)

// values returns a copy with the types that Helm gives to what it reads from a file.
func (j *job) values() (values tree.Map) {
	_ = json.Unmarshal(j.Values, &values)
	if values == nil {
		return tree.Map{}
	}
	return values
}

func (j *job) prepare() (p prepared, err error) {
	if p.chart, err = j.files.load(); err != nil {
		return p, err
	}
	if err := checkDependencies(p.chart); err != nil {
		return p, err
	}
	if err := chartutil.ProcessDependencies(p.chart, j.values()); err != nil {
		return p, err
	}
	// Of the dependencies' own, only those that are enabled are left.
	for c := range withDependencies(p.chart) {
		if err := checkDependencies(c); err != nil {
			return p, err
		}
	}
	for _, file := range p.chart.CRDObjects() {
		found, err := j.parse(file.Filename, string(file.File.Data))
		if err != nil {
			return p, err
		}
		for _, m := range found {
			m.Part = manifest.Definition
		}
		p.definitions = append(p.definitions, found...)
	}
	if p.capabilities, err = j.findCapabilities(p.definitions); err != nil {
		return p, err
	}
	if wanted := p.chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, p.capabilities.KubeVersion.String()) {
		return p, fmt.Errorf("%s/Chart.yaml asks for Kubernetes %s, and this is %s", p.chart.Name(), wanted, j.KubeVersion)
	}
	values, err := commonutil.CoalesceValues(p.chart, j.values())
	if err != nil {
		return p, err
	}
	p.note(tree.Encode(values))
	for c := range withDependencies(p.chart) {
		p.guard(c)
	}
	return p, checkSchemas(p.chart, values)
}

// note looks at a text that is or may hold a template.
func (p *prepared) note(text []byte) {
	if bytes.Contains(text, []byte("{{")) {
		p.usesRelease = p.usesRelease || bytes.Contains(text, []byte("Release")) && releaseState.Match(text)
		p.usesCapabilities = p.usesCapabilities || bytes.Contains(text, []byte("APIVersions"))
		p.generatesCertificates = p.generatesCertificates || certificates.Match(text)
	}
}

// guard makes new files, since the aliases of a dependency share theirs.
func (p *prepared) guard(c *helm.Chart) {
	c.Templates = slices.Clone(c.Templates)
	for i, file := range c.Templates {
		if !isNotes(file.Name) {
			p.note(file.Data)
		}
		c.Templates[i] = &common.File{Name: file.Name, Data: []byte(guardFile(file.Name, string(file.Data)))}
	}
	for _, file := range c.Files {
		if !strings.HasSuffix(file.Name, ".md") {
			p.note(file.Data)
		}
	}
}

func isNotes(name string) bool { return strings.HasSuffix(name, "NOTES.txt") }

// execution is one run of the templates.
type execution struct {
	calls   *calls
	lookups *lookups
	// objects lacks the definitions.
	objects []*manifest.Manifest
}

// execute adds to the memory the results that it lacks. shift is added to the time.
func (j *job) execute(m *memory.Memory, shift time.Duration) (*execution, error) {
	e := &execution{
		calls:   &calls{memory: m, needMemory: j.needMemory, shift: shift, counts: map[string]int{}, used: sets.New[int]()},
		lookups: &lookups{reader: j.reader, memory: m, asked: sets.New[Read]()},
	}
	functions := e.calls.functions()
	functions["lookup"], functions["_guard"] = e.lookups.lookup, guardText
	release := common.ReleaseOptions{Name: j.Release.Name, Namespace: j.Release.Namespace, Revision: m.Revision, IsUpgrade: m.Upgrade, IsInstall: !m.Upgrade}
	values, err := commonutil.ToRenderValuesWithSchemaValidation(j.chart, j.values(), release, j.capabilities, true)
	if err != nil {
		return e, err
	}
	outputs, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(context.Background(), j.chart, values)
	if err != nil {
		return e, explain(err)
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if size += len(outputs[name]); size > maxBytes {
			return e, fmt.Errorf("%s: the output is larger than %d MiB", name, maxBytes>>20)
		}
		if isNotes(name) {
			continue
		}
		found, err := j.parse(name, outputs[name])
		if err != nil {
			return e, err
		}
		e.objects = append(e.objects, found...)
	}
	slices.SortStableFunc(e.objects, func(a, b *manifest.Manifest) int {
		return cmp.Or(cmp.Compare(kindRank(a), kindRank(b)), strings.Compare(a.Written.Kind, b.Written.Kind))
	})
	return e, nil
}

func kindRank(m *manifest.Manifest) uint {
	return uint(slices.Index(releaseutil.InstallOrder, m.Written.Kind))
}

// separator is Helm's, which unlike YAML's needs nothing after it.
var separator = regexp.MustCompile(`(?m)^---[ \t]*`)

// parse cuts a text into documents as Helm 4.2 does. It trims the end of each but the last, and then adds
// a line end. That counts in a block scalar.
func (j *job) parse(template, text string) (manifests []*manifest.Manifest, _ error) {
	line := 0
	documents := separator.Split(strings.TrimLeftFunc(text, unicode.IsSpace), -1)
	for i, document := range documents {
		trimmed := strings.TrimLeftFunc(document, unicode.IsSpace)
		content := trimmed
		if i < len(documents)-1 {
			content = strings.TrimSpace(content)
		}
		found, err := manifest.ParseRendered(content+"\n", j.From, template)
		if err != nil {
			err.Line += line + strings.Count(document[:len(document)-len(trimmed)], "\n")
			return nil, fmt.Errorf("%s: line %d of its output: %s", template, err.Line, err.Message)
		}
		manifests, line = append(manifests, found...), line+strings.Count(document, "\n")
	}
	return manifests, nil
}

var (
	// column would be wrong, since the guards shift it.
	column    = regexp.MustCompile(`(/[^\s:]+:\d+):\d+`)
	guardCall = regexp.MustCompile(`executing "[^"]*" at <_\w+[^>]*>:\s+error calling _\w+:`)
)

// explain puts Helm's message on one line, as if the templates had no guards.
func explain(err error) error {
	const longest = 800
	message := guardMarks.ReplaceAllString(guardCall.ReplaceAllString(err.Error(), ""), "")
	return errors.New(text.Shorten(strings.Join(strings.Fields(column.ReplaceAllString(message, "$1")), " "), longest))
}
