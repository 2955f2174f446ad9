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

// prepared is a chart with its dependencies chosen and its values checked.
type prepared struct {
	chart        *helm.Chart
	capabilities *common.Capabilities
	definitions  []*manifest.Manifest
	// usesRelease is true when a template may ask whether this is an install, or for the revision.
	usesRelease, usesCapabilities, generatesCertificates bool
	// marked is true once its templates tell their sites.
	marked bool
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
		for _, file := range slices.Concat(c.Templates, c.Files) {
			if !isNotes(file.Name) && !strings.HasSuffix(file.Name, ".md") {
				p.note(file.Data)
			}
		}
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

func isNotes(name string) bool { return strings.HasSuffix(name, "NOTES.txt") }

// run says how the templates are run.
type run struct {
	answer answerer
	// shift is added to the time.
	shift time.Duration
	// isProbe is true if the output is only compared. With altersSecrets, the secret variables and what lookup finds in Secrets are altered.
	isProbe, altersSecrets bool
	// strict lets a probe fail as the real run would.
	strict bool
}

// execution is one run of the templates.
type execution struct {
	memory  *memory.Memory
	calls   *calls
	lookups *lookups
	// outputs and parsed are by template.
	outputs map[string]string
	parsed  map[string][]*manifest.Manifest
	// objects lacks the definitions.
	objects     []*manifest.Manifest
	fingerprint string
}

func (j *job) runTemplates(m *memory.Memory, r run) (*execution, error) {
	e := &execution{
		memory: m, calls: &calls{answer: r.answer, needMemory: j.needMemory, shift: r.shift},
		lookups: &lookups{reader: j.reader, memory: m, asked: sets.New[Read](), onlyKnown: r.isProbe},
	}
	functions, given := e.calls.functions(), j.values()
	functions["lookup"] = e.lookups.lookup
	if r.isProbe && !r.strict {
		beLenient(functions)
	}
	if r.altersSecrets {
		j.alterSecrets(functions, given)
	}
	release := common.ReleaseOptions{Name: j.Release.Name, Namespace: j.Release.Namespace, Revision: m.Revision, IsUpgrade: m.Upgrade, IsInstall: !m.Upgrade}
	values, err := commonutil.ToRenderValuesWithSchemaValidation(j.chart, given, release, j.capabilities, true)
	if err != nil {
		return e, err
	}
	if e.outputs, err = (engine.Engine{CustomTemplateFuncs: functions}).RenderWithContext(context.Background(), j.chart, values); err != nil {
		return e, explain(err)
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(e.outputs)) {
		if size += len(e.outputs[name]); size > maxBytes {
			return e, fmt.Errorf("%s: the output is larger than %d MiB", name, maxBytes>>20)
		}
	}
	maps.DeleteFunc(e.outputs, func(name, _ string) bool { return isNotes(name) })
	return e, nil
}

// execute also parses the output.
func (j *job) execute(m *memory.Memory, r run) (*execution, error) {
	e, err := j.runTemplates(m, r)
	last := j.last
	if j.last = e; err != nil {
		return e, err
	}
	e.parsed = map[string][]*manifest.Manifest{}
	for _, name := range slices.Sorted(maps.Keys(e.outputs)) {
		if last != nil && last.parsed[name] != nil && last.outputs[name] == e.outputs[name] {
			e.parsed[name] = last.parsed[name]
		} else if e.parsed[name], err = j.parse(name, e.outputs[name]); err != nil {
			return e, err
		}
		e.objects = append(e.objects, e.parsed[name]...)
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
	// column would be wrong in a template with marks.
	column   = regexp.MustCompile(`(/[^\s:]+:\d+):\d+`)
	markCall = regexp.MustCompile(`executing "[^"]*" at <_\w+[^>]*>:\s+error calling _\w+:`)
)

// explain puts Helm's message on one line, as if the templates had no marks.
func explain(err error) error {
	const longest = 800
	message := marks.ReplaceAllString(markCall.ReplaceAllString(err.Error(), ""), "")
	return errors.New(text.Shorten(strings.Join(strings.Fields(column.ReplaceAllString(message, "$1")), " "), longest))
}
