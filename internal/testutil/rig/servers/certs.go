package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"

	"event-exporter/internal/testutil/rig"
)

// A Certificate is self-signed for 127.0.0.1, so it serves as authority, server and client.
type Certificate struct {
	CertFile, KeyFile string

	pair tls.Certificate
	pool *x509.CertPool
}

// NewCertificate makes one that no other trusts.
func NewCertificate(t rig.TB) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = rand.Text()
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	dir := rig.TempDir(t)
	c := &Certificate{
		CertFile: rig.WriteFile(t, dir, "tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		KeyFile:  rig.WriteFile(t, dir, "tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
		pool:     x509.NewCertPool(),
	}
	c.pair, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	must(t, err)
	c.pool.AddCert(c.pair.Leaf)
	return c
}

// ServerConfig presents the certificate. If mutual, it demands the same of clients.
func (c *Certificate) ServerConfig(mutual bool) *tls.Config {
	config := &tls.Config{Certificates: []tls.Certificate{c.pair}, ClientCAs: c.pool}
	if mutual {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config
}

func (c *Certificate) clientConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.pair}, RootCAs: c.pool}
}
