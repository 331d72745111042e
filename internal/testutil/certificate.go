package testutil

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// An Identity is a self-signed certificate for localhost and 127.0.0.1, and its key, in PEM.
type Identity struct {
	Certificate, Key []byte
}

// NewIdentity makes an Identity that serves for a server or a client, for two days.
func NewIdentity(commonName string) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(48 * time.Hour),
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return Identity{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
	}
}

// Presenting returns a new configuration that presents id.
func (id Identity) Presenting() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(id.Certificate, id.Key))}}
}

// Trusting returns a new configuration for a client that trusts only id.
func (id Identity) Trusting() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(id.Certificate)
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

// must is for calls whose arguments are fixed here, and so cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
