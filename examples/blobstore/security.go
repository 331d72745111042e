package main

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
)

// tlsFiles holds the paths that the flags gave. With none, there is no TLS.
type tlsFiles struct {
	certificate, key string // a server's
	authorities      string // a client's
}

func serverSecurity(cmd command) (_ []grpc.ServerOption, err error) {
	creds := insecure.NewCredentials()
	if cmd.tls.certificate != "" {
		creds, err = credentials.NewServerTLSFromFile(cmd.tls.certificate, cmd.tls.key)
		if err != nil {
			return nil, fmt.Errorf("-cert and -key: %w", err)
		}
	}
	if cmd.recycler == nil {
		return []grpc.ServerOption{grpc.Creds(creds)}, nil
	}
	return rebuf.ServerCredentials(creds), nil
}

func clientSecurity(cmd command) (_ []grpc.DialOption, err error) {
	creds := insecure.NewCredentials()
	if cmd.tls.authorities != "" {
		creds, err = credentials.NewClientTLSFromFile(cmd.tls.authorities, "")
		if err != nil {
			return nil, fmt.Errorf("-ca: %w", err)
		}
	}
	if cmd.recycler == nil {
		return []grpc.DialOption{grpc.WithTransportCredentials(creds)}, nil
	}
	return rebuf.DialCredentials(creds), nil
}
