package kube

import (
	"errors"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// harmless matches the parts of the server's messages that are known to quote no value.
var harmless = regexp.MustCompile(strings.Join([]string{
	`User "[^"]*" cannot \w+ resource "secrets"( in API group "")?( in the namespace "[^"]*"| at the cluster scope)?`,
	`namespaces "[^"]*" not found`,
	`because it is being terminated`,
	`(admission|failed calling) webhook "[^"]*"( denied the request)?`,
	`ValidatingAdmissionPolicy '[^']*'`,
	`exceeded quota`,
	`field is immutable`,
	`illegal base64 data`,
	`unknown field "[^"]*"`,
	`must (have|consist of) (at most \d+ bytes|alphanumeric characters)`,
	`may not be more than \d+ bytes`,
}, "|"))

// withoutValues rebuilds an error about a Secret from parts that cannot hold its values.
// Searching for the values instead would miss those that a webhook has re-encoded.
func withoutValues(err error) error {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return err
	}
	original := answer.Status()
	status := metav1.Status{Status: original.Status, Code: original.Code, Reason: original.Reason, Details: &metav1.StatusDetails{}}
	parts := harmless.FindAllString(original.Message, 3)
	if original.Details != nil {
		status.Details.RetryAfterSeconds = original.Details.RetryAfterSeconds
		for _, cause := range original.Details.Causes {
			cause.Message = harmless.FindString(cause.Message)
			status.Details.Causes = append(status.Details.Causes, cause)
			if cause.Field != "" {
				parts = append(parts, cause.Field+": "+string(cause.Type))
			}
		}
	}
	status.Message = strings.TrimSpace("the server refused the Secret ("+string(status.Reason)+") "+strings.Join(parts, "; ")) +
		" [the full message is withheld, since it may quote a value]"
	return &apierrors.StatusError{ErrStatus: status}
}
