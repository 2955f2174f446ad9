package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
)

// A request is logged as it arrives, so it is in the log by the time that its sender has a reply.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: Metadata, userGroups: [` + Audited + `]}
`

// Request is one line of the audit log.
type Request struct {
	Verb string `json:"verb"`
	URI  string `json:"requestURI"`
	User struct {
		Name string `json:"username"`
	} `json:"user"`
}

func (r Request) String() string { return r.Verb + " " + r.URI }

// IsWrite is true for a request that may change something. A dry run cannot.
func (r Request) IsWrite() bool {
	return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" && !strings.Contains(r.URI, "dryRun=All")
}

// IsLease is true for a request about a Lease.
func (r Request) IsLease() bool { return strings.Contains(r.URI, "/leases") }

// Requests returns all that an audited user has asked so far.
func (c *Cluster) Requests(user string) ([]Request, error) {
	log, err := os.ReadFile(c.path("audit.log"))
	var requests []Request
	for line := range bytes.Lines(log) {
		var request Request
		if bytes.Contains(line, []byte(user)) && json.Unmarshal(line, &request) == nil && request.User.Name == user {
			requests = append(requests, request)
		}
	}
	return requests, err
}
