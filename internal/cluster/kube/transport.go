package kube

import (
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	credentialsLifetime = 30 * time.Second
	minimumLifetime     = time.Second
)

// renewingTransport reads the credentials again when they are old or refused. client-go alone
// never rereads a kubeconfig, and keeps a connection open under a certificate that has expired.
type renewingTransport struct {
	load func() (*rest.Config, error)

	mu       sync.Mutex
	current  http.RoundTripper
	loadedAt time.Time
}

func newRenewingTransport(config *rest.Config, reload func() (*rest.Config, error)) (*renewingTransport, error) {
	t := &renewingTransport{load: reload, loadedAt: time.Now()}
	if reload == nil {
		t.load = func() (*rest.Config, error) { return config, nil }
	}
	var err error
	t.current, err = buildTransport(config)
	return t, err
}

// buildTransport reuses the open connections as long as the certificates are the same.
func buildTransport(config *rest.Config) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	config.CertFile, config.KeyFile, config.CAFile = "", "", ""
	if config.UserAgent == "" {
		config.UserAgent = "addon-manager"
	}
	// The server is usually on the same host, where compression only costs time.
	config.DisableCompression = config.DisableCompression || isLoopback(config)
	return rest.TransportFor(config)
}

func isLoopback(config *rest.Config) bool {
	server, _, err := rest.DefaultServerUrlFor(config)
	return err == nil && (server.Hostname() == "localhost" || server.Hostname() == "127.0.0.1" || server.Hostname() == "::1")
}

// notOlderThan keeps the old transport when the files are unreadable, as they are in mid-rotation.
func (t *renewingTransport) notOlderThan(age time.Duration) http.RoundTripper {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.loadedAt) > age {
		t.loadedAt = time.Now()
		if config, err := t.load(); err == nil {
			if fresh, err := buildTransport(config); err == nil {
				t.current = fresh
			}
		}
	}
	return t.current
}

func (t *renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.notOlderThan(credentialsLifetime).RoundTrip(request)
	if err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		t.notOlderThan(minimumLifetime)
	}
	return response, err
}
