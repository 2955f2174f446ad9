package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// authority signs the server's certificate and every user's.
type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// must is for the calls that fail only when the system has no randomness.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newAuthority() authority {
	key := newKey()
	return authority{must(cert.NewSelfSignedCACert(cert.Config{CommonName: "test cluster"}, key)), key}
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

func (a authority) issue(name string, groups []string) (certificate, privateKey []byte) {
	key := newKey()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: groups},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))
	return encodeCertificate(der), must(keyutil.MarshalPrivateKeyToPEM(key))
}

// Groups that a user can be put in.
const (
	// Masters may do everything.
	Masters = "system:masters"
	// Audited users' requests are in the audit log.
	Audited = "audited"
)

// ConfigFor returns a connection as a user, with no rate limit.
func (c *Cluster) ConfigFor(user string, groups ...string) *rest.Config {
	certificate, key := c.authority.issue(user, groups)
	return &rest.Config{
		Host: c.url, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: encodeCertificate(c.authority.certificate.Raw), CertData: certificate, KeyData: key},
	}
}

// WriteKubeconfig stores a connection, with a default namespace that may be "".
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
			ClientCertificate: config.CertFile, ClientKey: config.KeyFile,
			Token: config.BearerToken, TokenFile: config.BearerTokenFile,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}
