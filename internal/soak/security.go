package main

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

var identity = testutil.NewIdentity("soak")

// Servers and clients take turns at gRPC's credentials and rebuf's. The periods of the turns
// share no factor with each other or with the number of sites, so every combination comes up.
const (
	plaintextEvery   = 3
	stockServerEvery = 5
	stockClientEvery = 7
)

// nextServerSecurity returns the credentials of a new server, and whether they are TLS.
func (s *soak) nextServerSecurity() (_ []grpc.ServerOption, secured bool) {
	turn := s.tally.servers.Add(1)
	creds := insecure.NewCredentials()
	secured = turn%plaintextEvery != 0
	if secured {
		creds = credentials.NewTLS(identity.Presenting())
	}
	if turn%stockServerEvery == 0 {
		return []grpc.ServerOption{grpc.Creds(creds)}, secured
	}
	return rebuf.ServerCredentials(creds), secured
}

func (s *soak) nextClientSecurity(secured bool) []grpc.DialOption {
	turn := s.tally.links.Add(1)
	creds := insecure.NewCredentials()
	if secured {
		s.tally.securedLinks.Add(1)
		creds = credentials.NewTLS(identity.Trusting())
	}
	if turn%stockClientEvery == 0 {
		return []grpc.DialOption{grpc.WithTransportCredentials(creds)}
	}
	return rebuf.DialCredentials(creds)
}
