package oracle

import (
	"fmt"
	"strings"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Every object shows which edition it is of in an annotation, and every hook's Job which hook it is.
const (
	editionMark = "example.com/edition"
	hookMark    = "helm.sh/hook"
)

type hook string

const (
	preInstall  hook = "pre-install"
	postInstall hook = "post-install"
	preUpgrade  hook = "pre-upgrade"
)

// The flaws that only an edition can have.
const (
	misconfigured flaw = "has a setting that no pod starts with"
	preHookFails  flaw = "has a pre-hook that fails"
	postHookFails flaw = "has a post-install hook that fails"
)

// addonDesign is what stays the same through all the editions of an addon with an Addon document.
type addonDesign struct {
	name string
	// Only a chart has hooks or data. With looksUp, it keeps its password as Bitnami's charts do.
	chart, hooks, data, looksUp bool
	deletesHooks                bool
	// token is a secret variable.
	token    bool
	restarts bool
	after    string
}

// edition is one version of an addon, as its operator thinks of it. Each has its own setting,
// and some share a build, so that only their ConfigMaps differ.
type edition struct {
	number, build int
	flaw          flaw
}

func (e edition) String() string {
	if e.flaw == sound {
		return fmt.Sprintf("edition %d (build %d)", e.number, e.build)
	}
	return fmt.Sprintf("edition %d (build %d), which %s", e.number, e.build, e.flaw)
}

// failsToRun is true if its pods never work.
func (e edition) failsToRun() bool {
	return e.flaw == neverStarts || e.flaw == crashLoops || e.flaw == misconfigured
}

// values are what differs between editions. In a chart's templates they are references.
type values struct {
	Edition, Build, Image, Setting, Replicas, PreImage, PostImage, Token string
}

func (d *addonDesign) values(e edition) values {
	v := values{
		Edition: fmt.Sprint(e.number), Build: fmt.Sprint(e.build), Setting: fmt.Sprint("setting-", e.number),
		Image: "works", PreImage: "works", PostImage: "works", Replicas: "1",
	}
	if d.token {
		v.Token = "${vars." + d.name + "Token}"
	}
	switch e.flaw {
	case neverStarts:
		v.Image = missingImage
	case crashLoops:
		v.Image = crashingImage
	case misconfigured:
		v.Setting = badSetting
	case refused:
		v.Replicas = "-1"
	case preHookFails:
		v.PreImage = crashingImage
	case postHookFails:
		v.PostImage = crashingImage
	default:
	}
	return v
}

// The suffixes of the objects' names.
const (
	serverPart   = "-server"
	configPart   = "-config"
	tokenPart    = "-token"
	passwordPart = "-password"
	claimPart    = "-data"
)

// manifests returns the addon's objects, with names that start with the prefix.
func (d *addonDesign) manifests(prefix string, v values) (documents []string) {
	mark := `"` + editionMark + `":"` + v.Edition + `"`
	add := func(kind object.Kind, part, annotations, rest string) {
		documents = append(documents, document(kind, prefix+part, "", annotations, rest))
	}
	add(object.ConfigMap, configPart, mark, `,"data":{"setting":"`+v.Setting+`"}`)
	volumes, env := `{"name":"config","configMap":{"name":"`+prefix+configPart+`"}}`, ""
	if d.token {
		add(object.Secret, tokenPart, mark, `,"stringData":{"token":"`+v.Token+`"}`)
		volumes += `,{"name":"token","secret":{"secretName":"` + prefix + tokenPart + `"}}`
	}
	if d.data {
		add(object.Secret, passwordPart, mark, `,"data":{{ set $users "password" $password | toJson }}`)
		add(object.PersistentVolumeClaim, claimPart, "", `,"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}`)
		volumes += `,{"name":"data","persistentVolumeClaim":{"claimName":"` + prefix + claimPart + `"}}`
		env = `,"env":[{"name":"PASSWORD","valueFrom":{"secretKeyRef":{"name":"` + prefix + passwordPart + `","key":"password"}}}]`
	}
	strategy := "RollingUpdate"
	if d.data {
		strategy = "Recreate"
	}
	add(object.Deployment, serverPart, mark, fmt.Sprintf(`,"spec":{"replicas":%s,"strategy":{"type":%q},"selector":{"matchLabels":{"instance":"%s"}},`+
		`"template":{"metadata":{"labels":{"instance":"%[3]s","build":"%s"}},"spec":{"nodeSelector":{"kubernetes.io/os":"linux"},`+
		`"containers":[{"name":"main","image":"%s"%s}],"volumes":[%s]}}}`, v.Replicas, strategy, prefix, v.Build, v.Image, env, volumes))
	if !d.hooks {
		return documents
	}
	if d.deletesHooks {
		mark += `,"helm.sh/hook-delete-policy":"hook-succeeded"`
	}
	for _, h := range []hook{preInstall, postInstall, preUpgrade} {
		image := v.PreImage
		if h == postInstall {
			image = v.PostImage
		}
		add(object.Job, "-"+string(h), fmt.Sprintf("%s,%q:%q", mark, hookMark, h),
			`,"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"main","image":"`+image+`"}]}}}`)
	}
	return documents
}

const (
	// Some builds have more users, whose passwords are made first, by the same line.
	generatePassword = `{{- $users := dict }}{{ range append (until (int (mod (adler32sum .Values.Build) 3))) "password" }}
{{- $_ := set $users (toString .) (randAlphaNum 16 | b64enc) }}{{ end }}{{ $password := $users.password }}` + "\n"
	lookUpPassword = `{{- $old := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "` + passwordPart + `") }}
{{- if $old }}{{ $password = $old.data.password }}{{ end }}` + "\n"
)

func (d *addonDesign) templatePath() string { return ".charts/" + d.name + "/templates/all.yaml" }
func (d *addonDesign) tokenPath() string    { return ".secrets/" + d.name }

func (d *addonDesign) template() string {
	text := ""
	if d.data {
		text = generatePassword
	}
	if d.looksUp {
		text += lookUpPassword
	}
	return text + "---\n" + strings.Join(d.manifests("{{ .Release.Name }}", values{
		"{{ .Values.Edition }}", "{{ .Values.Build }}", "{{ .Values.Image }}", "{{ .Values.Setting }}",
		"{{ .Values.Replicas }}", "{{ .Values.PreImage }}", "{{ .Values.PostImage }}", "{{ .Values.Token }}",
	}), "---\n")
}

// text is the content of the addon's one file.
func (a *addon) text() string {
	settings := "apiVersion: addon-manager/v1\nkind: Addon\n"
	if a.off {
		settings += "enabled: false\n"
	}
	if a.restarts {
		settings += "restartOnConfigChange: true\n"
	}
	if a.after != "" {
		settings += "after: [" + a.after + "]\n"
	}
	if a.release != "" {
		settings += "release: " + a.release + "\n"
	}
	v := a.values(a.current)
	if !a.chart {
		return settings + "---\n" + strings.Join(a.manifests(a.name, v), "---\n")
	}
	return settings + fmt.Sprintf("chart: .charts/%s\nvalues: {Edition: %q, Build: %q, Image: %q, Setting: %q, Replicas: %q, PreImage: %q, PostImage: %q, Token: %q}\n",
		a.name, v.Edition, v.Build, v.Image, v.Setting, v.Replicas, v.PreImage, v.PostImage, v.Token)
}

func (o *addonOperator) put(path, text string) {
	o.files[path], o.edited = &fstest.MapFile{Data: []byte(text)}, true
}

// write makes all of an addon's files whole, and as the operator last meant them.
func (o *addonOperator) write(a *addon) {
	o.put(a.file+".yaml", a.text())
	if a.chart {
		o.put(".charts/"+a.name+"/Chart.yaml", "apiVersion: v2\nname: "+a.name+"\nversion: 1.0.0\n")
		o.put(a.templatePath(), a.template())
	}
	if a.token {
		o.put(a.tokenPath(), a.tokenValue(a.rotations)+"\n")
	}
	a.unusable = false
}

func (d *addonDesign) tokenValue(rotations int) string {
	return fmt.Sprintf("token-%d-of-%s", rotations, d.name)
}

func (d *addonDesign) String() string {
	traits := []string{d.name}
	for _, trait := range []struct {
		has  bool
		name string
	}{
		{d.chart, "a chart"},
		{d.hooks, "hooks"},
		{d.deletesHooks, "hook-succeeded"},
		{d.data, "a claim and a generated password"},
		{d.looksUp, "a lookup of that password"},
		{d.token, "a secret variable"},
		{d.restarts, "restartOnConfigChange"},
		{d.after != "", "after " + d.after},
	} {
		if trait.has {
			traits = append(traits, trait.name)
		}
	}
	return strings.Join(traits, ", ")
}
