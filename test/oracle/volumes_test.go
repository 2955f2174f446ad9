package oracle

import (
	"encoding/base64"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// badSetting in its ConfigMap keeps a pod from starting.
const badSetting = "bad"

// secretValue returns "" if the Secret is nil, or lacks the key.
func secretValue(secret *resource, key string) string {
	if secret == nil {
		return ""
	}
	value, _ := base64.StdEncoding.DecodeString(tree.String(secret.body, "data", key))
	return string(value)
}

func (c *cluster) password(t *template) string {
	return secretValue(c.find(object.Secret, t.passwordSecret), "password")
}

func (c *cluster) setting(t *template) string {
	if config := c.find(object.ConfigMap, t.config); config != nil {
		return tree.String(config.body, "data", "setting")
	}
	return ""
}

// canOpenData is false for a pod that lacks its claim, or the password that the data there knows.
func (c *cluster) canOpenData(p *pod) bool {
	if p.claim == "" {
		return true
	}
	claim, password := c.find(object.PersistentVolumeClaim, p.claim), c.password(p.template)
	return claim != nil && password != "" && (claim.knows == "" || claim.knows == password)
}

// launch reads a pod's configuration. As in a database, an empty volume learns the password for good.
func (c *cluster) launch(p *pod) {
	p.startsAt, p.startedWith = c.now+c.startTakes, c.setting(p.template)
	if p.claim != "" {
		c.find(object.PersistentVolumeClaim, p.claim).knows = c.password(p.template)
	}
}
