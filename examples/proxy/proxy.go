package main

import (
	"context"
	"errors"
	"io"

	"google.golang.org/genproto/googleapis/bytestream"
)

// A proxy forwards ByteStream calls, with their deadlines, cancellations and
// statuses. Nothing in it mentions rebuf. It is safe to scope because it has sent
// each message on before it receives the next, and Send copies borrowed bytes.
//
// The incoming call's context carries its scope, so the outgoing call borrows too.
type proxy struct {
	backend bytestream.ByteStreamClient
}

func (p proxy) Read(req *bytestream.ReadRequest, client bytestream.ByteStream_ReadServer) error {
	backend, err := p.backend.Read(client.Context(), req)
	if err != nil {
		return err
	}
	return forward(backend.Recv, client.Send)
}

func (p proxy) Write(client bytestream.ByteStream_WriteServer) error {
	backend, err := p.backend.Write(client.Context())
	if err != nil {
		return err
	}
	// Send returns io.EOF when the backend has ended the call, and CloseAndRecv
	// then says why.
	if err := forward(client.Recv, backend.Send); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	resp, err := backend.CloseAndRecv()
	if err != nil {
		return err
	}
	return client.SendAndClose(resp)
}

func (p proxy) QueryWriteStatus(ctx context.Context, req *bytestream.QueryWriteStatusRequest) (*bytestream.QueryWriteStatusResponse, error) {
	return p.backend.QueryWriteStatus(ctx, req)
}

// forward sends messages on until their stream ends. A queue between the two
// calls would have to clone each payload.
func forward[Message bytestream.ReadResponse | bytestream.WriteRequest](recv func() (*Message, error), send func(*Message) error) error {
	for {
		msg, err := recv() // ends the loan of the previous message's data
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := send(msg); err != nil {
			return err
		}
	}
}
