package rollback

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// withRenewedCertificates gives a version today's generated certificates and their keys, so that it brings back none that was
// renewed since. They fit only each other, so if any is for other names, it keeps all of its own.
func withRenewedCertificates(content history.Content, files *manifest.Desired, chart *manifest.Chart) (_ history.Content, changed bool) {
	next := content
	next.Objects = slices.Clone(content.Objects)
	for i, o := range content.Objects {
		today := files.ByKey[o.Key()]
		document, err := tree.Decode(o.Manifest)
		if today == nil || err != nil || !chart.HoldsCertificate(o.Key()) {
			continue
		}
		fields, renewed := today.Tree(), false
		for path, text := range tree.Texts(document) {
			now := tree.String(fields, path...)
			if !memory.IsPEM(text) || now == text {
				continue
			}
			if !memory.IsPEM(now) || !isRenewal(text, now, chart) {
				return content, false
			}
			tree.Set(document, now, path...)
			renewed = true
		}
		if renewed {
			next.Objects[i].Manifest, next.Objects[i].Digest, changed = tree.Encode(document), "", true
		}
	}
	return next, changed
}

// isRenewal is true for two keys as well.
func isRenewal(earlier, now string, chart *manifest.Chart) bool {
	old, renewed := firstCertificate(earlier), firstCertificate(now)
	if old == nil || renewed == nil {
		return old == renewed
	}
	isGenerated := slices.ContainsFunc(chart.Certificates, func(c memory.Certificate) bool { return c.ID == memory.Describe(renewed).ID })
	return isGenerated && bytes.Equal(old.RawSubject, renewed.RawSubject) && slices.Equal(old.DNSNames, renewed.DNSNames) &&
		fmt.Sprint(old.IPAddresses) == fmt.Sprint(renewed.IPAddresses)
}

func firstCertificate(text string) *x509.Certificate {
	for block := range memory.Blocks(text) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			return c
		}
	}
	return nil
}
