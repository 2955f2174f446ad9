package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"

	"helm.sh/helm/v4/pkg/ignore"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// chartFiles is what the directory gives to one chart. The content of its files is not kept.
type chartFiles struct {
	document *manifest.AddonDocument
	// stream is that of the file with the Addon document, or nil.
	stream *manifest.Stream
	// unreadable says why it cannot be rendered.
	unreadable *manifest.Problem

	files map[string]source.File
	// stamps are those that were last read, and changed is true when the files or the values are not those of the last render.
	stamps  map[string]source.Stamp
	changed bool
	// frozen is true while one of its files is being written. Its last render stands meanwhile.
	frozen bool
	// damage is why the files with the digest checked cannot be unpacked.
	checked string
	damage  error

	values tree.Map
	// written describes the values.
	written manifest.Written
	// valuesFrom, variables and valuesFiles are what values was made from.
	valuesFrom  *manifest.AddonDocument
	variables   *manifest.Variables
	valuesFiles []valuesFile
}

type valuesFile struct {
	stamp      source.Stamp
	references manifest.References
}

// prepareCharts looks at the files of each chart, and returns the locations that Addon documents name.
func (r *Renderer) prepareCharts(declared map[string]*declaration) sets.Set[string] {
	named, previous := sets.New[string](), r.charts
	r.charts = map[string]*chartRun{}
	// The order decides which file goes over the allowance.
	for _, addon := range slices.Sorted(maps.Keys(declared)) {
		d := declared[addon]
		var found []namedPath
		for _, written := range slices.Concat([]manifest.Path{d.Chart}, d.ValuesFiles) {
			file, err := d.file.Sibling(written.Name)
			found = append(found, namedPath{written, file, err})
			if err == nil && written.Name != "" {
				named.Insert(file.Location)
			}
		}
		if d.Chart.Name == "" || d.problem != nil || d.Disabled {
			continue
		}
		run := cmp.Or(previous[addon], &chartRun{})
		r.charts[addon], run.document = run, d.AddonDocument
		run.stream, run.frozen = nil, false
		problem := cmp.Or(run.listFiles(&found[0]), run.readValues(found[1:], r.variables, &r.arranged.allowance))
		if !run.frozen || run.out == nil && run.task == nil {
			run.unreadable = problem
		}
		// Its input has been replaced, if only by one that cannot be read.
		if run.unreadable != nil && run.task != nil {
			run.stop()
			run.changed = true
		}
		for _, path := range found {
			r.arranged.interest.Add(path.Interest)
		}
	}
	for addon, run := range previous {
		if r.charts[addon] == nil {
			run.stop()
		}
	}
	return named
}

// namedPath is a path in an Addon document, and what was found there.
type namedPath struct {
	written manifest.Path
	source.Named
	err error
}

func (p namedPath) problem(err error) *manifest.Problem {
	return &manifest.Problem{Origin: p.written.At, Message: fmt.Sprintf("%s: %s", p.written.Name, source.Reason(err))}
}

func (c *chartFiles) listFiles(at *namedPath) *manifest.Problem {
	err := at.err
	c.files = map[string]source.File{"": at.File}
	if err == nil && at.IsFolder {
		c.files, err = listFolder(&at.Named)
	}
	if err != nil {
		c.frozen = errors.Is(err, source.ErrBeingWritten)
		return at.problem(err)
	}
	stamps := make(map[string]source.Stamp, len(c.files))
	for name, file := range c.files {
		content, failure := file.ReadIfChanged(c.stamps[name])
		if errors.Is(failure, source.ErrBeingWritten) {
			err = failure
		}
		c.changed, stamps[name] = c.changed || failure != nil || content.Changed, content.Stamp
	}
	c.changed = c.changed || len(stamps) != len(c.stamps)
	c.stamps, c.frozen = stamps, errors.Is(err, source.ErrBeingWritten)
	if err != nil {
		return at.problem(err)
	}
	return nil
}

// listFolder obeys .helmignore.
func listFolder(folder *source.Named) (map[string]source.File, error) {
	file, err := folder.Child(ignore.HelmIgnore)
	var data []byte
	if err == nil {
		data, err = file.Read()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		if errors.Is(err, source.ErrBeingWritten) {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %s", ignore.HelmIgnore, source.Reason(err))
	}
	rules, err := ignore.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	return folder.Tree(rules.Ignore)
}

// readFiles records the stamps of what it returns.
func (c *chartFiles) readFiles() (chart.Files, error) {
	contents := chart.Files{}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		content, err := c.files[name].ReadIfChanged(source.Stamp{})
		if err != nil {
			delete(c.stamps, name)
			return nil, fmt.Errorf("%s: %s", cmp.Or(name, "it cannot be read"), source.Reason(err))
		}
		contents[name], c.stamps[name] = content.Data, content.Stamp
	}
	return contents, nil
}

func (c *chartFiles) readValues(files []namedPath, variables *manifest.Variables, allowance *manifest.Allowance) *manifest.Problem {
	same, left := c.valuesFrom == c.document && c.variables == variables, *allowance
	for i := 0; same && i < len(files); i++ {
		same = files[i].err == nil && files[i].Untouched(c.valuesFiles[i].stamp) && left.Spend(c.valuesFiles[i].references, variables) == nil
	}
	if same {
		*allowance = left
		return nil
	}
	c.valuesFrom, c.variables, c.valuesFiles = nil, variables, nil
	written := manifest.Written{}
	var layers []tree.Map
	for _, file := range files {
		if file.err != nil {
			return file.problem(file.err)
		}
		at := manifest.Origin{Addon: c.document.From.Addon, File: file.written.Name}
		if !path.IsAbs(at.File) {
			at.File = path.Join(path.Dir(c.document.From.File), at.File)
		}
		text, content, err := file.ReadText(source.Stamp{})
		if err != nil && !content.Changed {
			c.frozen = c.frozen || errors.Is(err, source.ErrBeingWritten)
			return file.problem(err)
		}
		references := text.References()
		if err = cmp.Or(err, allowance.Spend(references, variables)); err != nil {
			return problemIn(at, err)
		}
		documents, inFile, invalid := manifest.ParseValues(text, variables)
		if invalid != nil {
			return problemIn(at, invalid)
		}
		written.Add(inFile)
		layers, c.valuesFiles = append(layers, documents...), append(c.valuesFiles, valuesFile{content.Stamp, references})
	}
	values := chart.MergeValues(append(layers, c.document.Values)...)
	c.changed = c.changed || !reflect.DeepEqual(values, c.values)
	c.values, c.valuesFrom = values, c.document
	written.Add(c.document.ValuesWritten)
	c.written = written
	return nil
}

func (c *chartFiles) invalidate() {
	c.valuesFrom = nil
	for name, stamp := range c.stamps {
		stamp.Invalidate()
		c.stamps[name] = stamp
	}
}
