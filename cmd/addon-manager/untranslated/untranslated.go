// Package untranslated keeps kubectl's packages from unpacking the translations of their help texts as
// the command starts. It works because Go initialises it before them, in the order of the import paths.
package untranslated

import "k8s.io/kubectl/pkg/util/i18n"

func init() { _ = i18n.SetLoadTranslationsFunc(func() error { return nil }) }
