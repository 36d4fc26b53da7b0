package replica

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 4 * maxPeers
	maxHeaderBytes = 8 << 10
)

// A Network connects the replicas, and proves who is at the other end.
type Network interface {
	// Key names this replica. It is 64 hexadecimal digits, and no secret.
	Key() string
	// Listen serves until ctx ends. It passes on the key that each caller has proved to hold.
	Listen(ctx context.Context, serve Handler) (netip.AddrPort, error)
	// Transport talks only to the holder of a key.
	Transport(key string) Transport
}

// A Handler answers the holder of a key.
type Handler func(key string, w http.ResponseWriter, r *http.Request)

// A Transport carries the requests to one peer.
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// mutualTLS names each replica by the SHA-256 of its public key. The private key never leaves memory.
type mutualTLS struct {
	address     netip.AddrPort
	certificate tls.Certificate
}

// NewNetwork makes a key for a replica that listens on an address. With the port 0, it takes any free port.
func NewNetwork(address netip.AddrPort) (Network, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Only the key is ever checked, so the certificate needs no name, and a wrong clock does no harm.
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0)}
	raw, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(raw)
	return &mutualTLS{address, tls.Certificate{Certificate: [][]byte{raw}, PrivateKey: key, Leaf: leaf}}, err
}

func keyOf(c *x509.Certificate) string {
	return fmt.Sprintf("%x", sha256.Sum256(c.RawSubjectPublicKeyInfo))
}

func (n *mutualTLS) Key() string { return keyOf(n.certificate.Leaf) }

func (n *mutualTLS) Listen(ctx context.Context, serve Handler) (netip.AddrPort, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", n.address.String())
	if err != nil {
		return netip.AddrPort{}, err
	}
	server := &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(keyOf(r.TLS.PeerCertificates[0]), w, r) }),
		ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: patience, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0), // anyone can fail a handshake, and a replica that does reports it itself
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{n.certificate},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(tls.NewListener(netutil.LimitListener(listener, maxConnections), config)) }() // the peers report a server that has stopped
	return netip.ParseAddrPort(listener.Addr().String())
}

// Transport uses no proxy, because a peer is in the cluster.
func (n *mutualTLS) Transport(key string) Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: requestTimeout}).DialContext, TLSHandshakeTimeout: requestTimeout,
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, IdleConnTimeout: patience / 2,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{n.certificate},
			InsecureSkipVerify: true, //nolint:gosec // the key is pinned in place of a chain
			VerifyConnection: func(c tls.ConnectionState) error {
				if len(c.PeerCertificates) == 0 || keyOf(c.PeerCertificates[0]) != key {
					return errors.New("what answers there does not have the published key")
				}
				return nil
			},
		},
	}
}
