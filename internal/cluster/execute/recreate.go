package execute

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// immutability matches the ways in which the server and CRDs' rules say that a field cannot change.
var immutability = regexp.MustCompile(`(?i)\bimmutable\b|cannot change roleRef|may not change once set|may not be changed in an update|` +
	`updates to .* are forbidden|pod updates may not change fields`)

func causes(err error) []metav1.StatusCause {
	var answer apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &answer) || answer.Status().Details == nil {
		return nil
	}
	return answer.Status().Details.Causes
}

// ImmutableFields lists the fields that an error says cannot change.
func ImmutableFields(err error) []string {
	var fields []string
	for _, cause := range causes(err) {
		// The message starts with the rejected value, in which the words may stand by chance.
		verdict := cause.Message
		if at := strings.LastIndexAny(verdict, "}]"); at >= 0 && strings.HasPrefix(verdict, "Invalid value") {
			verdict = verdict[at:]
		}
		if immutability.MatchString(verdict) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// recreate only deletes. The next plan finds the object missing, so a crash in between loses nothing.
func (x Executor) recreate(ctx context.Context, r *Result) error {
	body := r.Intent.Body()
	dry := kube.WriteOptions{DryRun: true, Strict: options(r.Action).Strict}
	if r.Key.Kind == object.Service {
		leaveOutOwnAllocations(body, r.Live.Tree())
	}
	_, err := x.Client.Create(ctx, r.Entry.Resource, r.Key.Namespace, tree.Encode(body), dry)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		// Not wrapped, so that it is not taken for another refusal of an immutable field.
		return &refusedRecreate{fmt.Sprintf("not recreated, since its manifest could not then be created: %v", err), Passing(err)}
	}
	return x.delete(ctx, r, x.Objects)
}

type refusedRecreate struct {
	message string
	passing bool
}

func (e *refusedRecreate) Error() string { return e.message }

// leaveOutOwnAllocations drops the ports and address that the old Service holds. The server
// stops at the first that is taken, and would hide any other objection.
func leaveOutOwnAllocations(body, old tree.Map) {
	var held tree.List
	for _, port := range tree.ListAt(old, "spec", "ports") {
		held = append(held, tree.Get(port, "nodePort"))
	}
	held = append(held, tree.Get(old, "spec", "healthCheckNodePort"))
	for _, port := range tree.ListAt(body, "spec", "ports") {
		if slices.Contains(held, tree.Get(port, "nodePort")) {
			tree.Set(port, nil, "nodePort")
		}
	}
	if slices.Contains(held, tree.Get(body, "spec", "healthCheckNodePort")) {
		tree.Set(body, nil, "spec", "healthCheckNodePort")
	}
	if address := tree.String(body, "spec", "clusterIP"); address != "None" && address == tree.String(old, "spec", "clusterIP") {
		tree.Set(body, nil, "spec", "clusterIP")
		tree.Set(body, nil, "spec", "clusterIPs")
	}
}

// Passing reports whether an error may end with nobody's help.
func Passing(err error) bool {
	if refused := (*refusedRecreate)(nil); errors.As(err, &refused) {
		return refused.passing
	}
	if errors.Is(err, diff.ErrUnmergeable) {
		return false
	}
	if apierrors.IsForbidden(err) {
		// A Namespace that is ending will be made again, and a new one gets its service account soon.
		return apierrors.HasStatusCause(err, "NamespaceTerminating") || strings.Contains(err.Error(), "error looking up service account")
	}
	return !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsRequestEntityTooLargeError(err) &&
		!apierrors.IsMethodNotSupported(err) && !apierrors.IsUnauthorized(err) && !isMissingNamespace(err)
}

func isMissingNamespace(err error) bool {
	return apierrors.IsNotFound(err) && strings.Contains(err.Error(), `namespaces "`)
}
