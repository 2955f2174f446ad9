package compat

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/pkg/report"
	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

var update = flag.Bool("update", false, "add what is new to testdata/surface.txt")

// TestSurface holds today's code to what the manual has promised. The fixtures do so for the names of JSON fields.
func TestSurface(t *testing.T) {
	binary := must(cluster.Install(t.TempDir()))
	shown := slices.Concat(commandLine(binary), exitCodes(t, binary), jsonValues(), metrics())
	for _, annotation := range object.UserAnnotations {
		shown = append(shown, "annotation "+annotation)
	}
	// What leaves the manual stays promised, so it is looked for among all names.
	var unshown []string
	for _, name := range slices.Concat(goNames(), variables()) {
		if name.inManual {
			shown = append(shown, name.line)
		} else {
			unshown = append(unshown, name.line)
		}
	}
	promised := strings.FieldsFunc(string(fixture("surface.txt")), func(r rune) bool { return r == '\n' })
	if *update {
		promised = slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, shown))))
		must(0, os.WriteFile(filepath.Join("testdata", "surface.txt"), []byte(strings.Join(promised, "\n")+"\n"), 0o644))
	}
	for _, line := range promised {
		if !slices.Contains(shown, line) && !slices.Contains(unshown, line) {
			t.Errorf("promised, and gone: %s", line)
		}
	}
	for _, line := range shown {
		if !slices.Contains(promised, line) {
			t.Errorf("new, and not promised yet (pass -update): %s", line)
		}
	}
}

func TestReferenceIsComplete(t *testing.T) {
	reference := manual("reference.md")
	for _, name := range regexp.MustCompile(`--[a-z-]+|addon_manager_\w+|addon-manager/\w+`).FindAllString(string(fixture("surface.txt")), -1) {
		if !strings.Contains(reference, name) {
			t.Errorf("docs/reference.md lacks %s", name)
		}
	}
}

// name is something in the code that is promised only if the manual shows it.
type name struct {
	line     string
	inManual bool
}

// manual returns the text of the pages that match a pattern.
func manual(pattern string) (text string) {
	for _, path := range must(filepath.Glob(filepath.Join("..", "..", "docs", pattern))) {
		text += string(must(os.ReadFile(path)))
	}
	return text
}

// inspect visits the syntax of a package, less its tests.
func inspect(folder string, visit func(ast.Node) bool) {
	for _, path := range must(filepath.Glob(filepath.Join("..", "..", folder, "*.go"))) {
		if !strings.HasSuffix(path, "_test.go") {
			ast.Inspect(must(parser.ParseFile(token.NewFileSet(), path, nil, 0)), visit)
		}
	}
}

// goNames lists the exports of pkg. The manual shows those that are in the code of its page on Go.
func goNames() (names []name) {
	code := strings.Join(regexp.MustCompile("(?s)```go.*?```|`[^`\n]+`").FindAllString(manual("embedding.md"), -1), " ")
	shows := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(code) }
	// A member's owner is shown as a type or as a variable: Reconciler, or options.Set.
	showsMember := func(owner, member string) bool {
		return shows(`\b`+member+`\b`) && shows(`\b`+owner+`\b|\b`+strings.ToLower(owner)+`\.[A-Z]`)
	}
	for pkg, qualifier := range map[string]string{"reconcile": `(reconcile\.|[^.\w])`, "report": `report\.`} {
		add := func(id *ast.Ident, rest string) {
			if id.IsExported() {
				names = append(names, name{"go " + pkg + "." + id.Name + rest, shows(qualifier + id.Name + `\b`)})
			}
		}
		inspect("pkg/"+pkg, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if signature := " " + types.ExprString(node.Type); node.Recv == nil {
					add(node.Name, signature)
				} else if node.Name.IsExported() {
					owner := strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*")
					names = append(names, name{"go " + pkg + "." + owner + "." + node.Name.Name + signature, showsMember(owner, node.Name.Name)})
				}
				return false
			case *ast.TypeSpec:
				add(node.Name, "")
			case *ast.ValueSpec:
				add(node.Names[0], "")
			}
			return true
		})
	}
	for _, root := range []reflect.Type{reflect.TypeFor[reconcile.Options](), reflect.TypeFor[report.Report]()} {
		eachField(root, func(owner reflect.Type, field reflect.StructField) {
			names = append(names, name{fmt.Sprintf("go %s.%s %s", owner, field.Name, field.Type), showsMember(owner.Name(), field.Name)})
		})
	}
	return names
}

// jsonValues lists the states, causes, verbs and the like that a report may hold, and the rules' numbers.
func jsonValues() (lines []string) {
	inspect("pkg/report", func(node ast.Node) bool {
		if spec, isSpec := node.(*ast.ValueSpec); isSpec && len(spec.Values) == 1 {
			value := types.ExprString(spec.Values[0])
			if rule, isRule := strings.CutPrefix(spec.Names[0].Name, "Rule"); isRule {
				lines = append(lines, "json rule "+value+" "+rule)
			} else if spec.Type != nil {
				lines = append(lines, "json "+strings.ToLower(types.ExprString(spec.Type))+" "+value)
			}
		}
		return true
	})
	return lines
}

// variables lists the environment variables that the command reads by name.
func variables() (names []name) {
	text := manual("*.md")
	inspect("cmd/addon-manager", func(node ast.Node) bool {
		if call, isCall := node.(*ast.CallExpr); isCall && types.ExprString(call.Fun) == "os.Getenv" {
			if variable, err := strconv.Unquote(types.ExprString(call.Args[0])); err == nil {
				names = append(names, name{"variable " + variable, strings.Contains(text, "`"+variable+"`")})
			}
		}
		return true
	})
	return names
}

// exitCodes leaves out that of plan --exit-code, which needs a cluster and has an end-to-end test.
func exitCodes(t *testing.T, binary string) (lines []string) {
	for meaning, args := range map[string][]string{
		"success":              {"version"},
		"a failure":            {"validate", filepath.Join(t.TempDir(), "missing")},
		"a wrong command line": {"version", "--no-such-flag"},
	} {
		command := exec.Command(binary, args...)
		_ = command.Run()
		lines = append(lines, fmt.Sprintf("exit %d for %s", command.ProcessState.ExitCode(), meaning))
	}
	return lines
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	flagInHelp    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[a-z-]+(?: \S+)?)  .*?( \(default .*\))?$`)
)

func commandLine(binary string) (lines []string) {
	for _, command := range commandInHelp.FindAllStringSubmatch(string(must(exec.Command(binary, "--help").Output())), -1) {
		for _, flag := range flagInHelp.FindAllStringSubmatch(string(must(exec.Command(binary, command[1], "--help").Output())), -1) {
			// This default follows the newest Kubernetes.
			if strings.HasPrefix(flag[1], "--kube-version") {
				flag[2] = ""
			}
			lines = append(lines, "command "+command[1]+" "+flag[1]+flag[2])
		}
	}
	return lines
}

func metrics() (lines []string) {
	m := output.NewMetrics("a")
	m.Pending(0)
	m.Show(report.Report{Addons: []report.Addon{{Name: "a"}}, Pauses: []report.Pause{{Since: time.Now()}}, Holds: []report.Hold{{Kind: report.HoldRollback}}})
	for _, family := range must(m.Registry.Gather()) {
		line := "metric " + family.GetName()
		for _, label := range family.GetMetric()[0].GetLabel() {
			line += " " + label.GetName()
		}
		if strings.HasPrefix(family.GetName(), "addon_manager_") {
			lines = append(lines, line)
		}
	}
	return lines
}
