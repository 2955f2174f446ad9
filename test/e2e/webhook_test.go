package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
)

func TestMutatingWebhookIsAccepted(t *testing.T) {
	w := newWorld(t)
	mutator := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if !strings.Contains(string(review.Request.Object.Raw), `"key":"tampered"`) {
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			review.Response.Patch = []byte(`[{"op":"add","path":"/data/key","value":"mutated"}]`)
		}
		_ = json.NewEncoder(out).Encode(review)
	}))
	t.Cleanup(mutator.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mutator.Certificate().Raw}))
	w.create(manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "NS") + fmt.Sprintf(`
webhooks:
- {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: "%s"},
   objectSelector: {matchLabels: {hooked: NS}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]}`,
		mutator.URL, verbatim(bundle)))
	t.Cleanup(func() { w.delete("MutatingWebhookConfiguration/NS") })
	w.create(configMap("probe", "one", labelled("hooked", "NS")))
	w.eventually("the webhook is in force", func() bool {
		w.patch("ConfigMap/probe", `data: {key: two}`)
		return w.field("ConfigMap/probe", "/data/key") == "mutated"
	})

	w.step(configMap("app", "ours", labelled("hooked", "NS")))
	w.has("ConfigMap/app", "/data/key", "mutated")
	w.patch("ConfigMap/app", `data: {key: tampered}`)
	w.sync()
	w.has("ConfigMap/app", "/data/key", "mutated")
	w.quiet()
}

// verbatim spells random text for double quotes in YAML, so that no placeholder is found in it.
func verbatim(text string) string { return strings.NewReplacer("N", `\x4e`, "P", `\x50`).Replace(text) }
