package trial

import (
	"context"
	"fmt"
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
)

// A rawMessage is a stamp and a payload, in the buffers that gRPC's transport
// writes or has read. It holds a reference to each.
type rawMessage struct {
	pieces mem.BufferSlice
}

// floorCodec passes buffers through: it neither encodes nor clears.
type floorCodec struct {
	pool mem.BufferPool
	// contiguous has it copy a message that came in several frames into one buffer,
	// as any codec must whose payload is a []byte. Otherwise it copies nothing.
	contiguous bool
}

func (floorCodec) Name() string { return "proto" }

// Marshal hands the message's references over to gRPC.
func (floorCodec) Marshal(v any) (mem.BufferSlice, error) {
	msg, ok := v.(*rawMessage)
	if !ok {
		return nil, fmt.Errorf("the floor codec cannot encode a %T", v)
	}
	return msg.pieces, nil
}

// Unmarshal takes references, which floorStyle.consume frees.
func (c floorCodec) Unmarshal(data mem.BufferSlice, v any) error {
	msg, ok := v.(*rawMessage)
	if !ok {
		return fmt.Errorf("the floor codec cannot decode into a %T", v)
	}
	if c.contiguous && len(data) > 1 {
		msg.pieces = append(msg.pieces[:0], data.MaterializeToBuffer(c.pool))
		return nil
	}
	data.Ref()
	msg.pieces = data
	return nil
}

// floorStyle produces each payload in the buffer that gRPC will send, and
// checks it in the frames that it arrived in. What is left is the transport.
type floorStyle struct {
	pool mem.BufferPool
}

func (f floorStyle) newComposer() composer { return &floorComposer{pool: f.pool} }
func (floorStyle) blank() message          { return new(rawMessage) }
func (floorStyle) discard(message)         {}

func (f floorStyle) respond(_ context.Context, s stamp, d draft) message {
	return &rawMessage{pieces: rawPieces(f.pool, s, d)}
}

func (floorStyle) consume(msg message, want *catalog) (stamp, error) {
	pieces := msg.(*rawMessage).pieces
	defer pieces.Free()
	var header [stampBytes]byte
	if n := pieces.CopyTo(header[:]); n < stampBytes {
		return stamp{}, fmt.Errorf("a message of %d bytes is too short for its stamp", n)
	}
	s := decodeStamp(header[:])
	if err := want.checkLength(s, pieces.Len()-stampBytes); err != nil {
		return s, err
	}
	offset := -stampBytes // of the next piece, from the start of the payload
	for _, piece := range pieces {
		data := piece.ReadOnlyData()
		if skip := max(-offset, 0); skip < len(data) {
			if err := want.checkPiece(s, offset+skip, data[skip:]); err != nil {
				return s, err
			}
		}
		offset += len(data)
	}
	return s, nil
}

type floorComposer struct {
	pool mem.BufferPool
	msg  rawMessage
}

func (c *floorComposer) compose(s stamp, d draft) message {
	c.msg.pieces = rawPieces(c.pool, s, d)
	return &c.msg
}

func (*floorComposer) sent() {}

func rawPieces(pool mem.BufferPool, s stamp, d draft) mem.BufferSlice {
	buf := pool.Get(stampBytes + d.size())
	s.encode(*buf)
	d.writeTo((*buf)[stampBytes:])
	return mem.BufferSlice{mem.NewBuffer(buf, pool)}
}

// smallestPooled is the first power of two that gRPC gives back to a pool.
const smallestPooled = 2048

// An unclearedPool is the least that a mem.BufferPool can do: a sync.Pool for
// each power of two, and no clearing.
type unclearedPool struct {
	tiers [bits.UintSize]sync.Pool
}

func (p *unclearedPool) Get(length int) *[]byte {
	tier := bits.Len(uint(max(length, smallestPooled) - 1))
	if buf, ok := p.tiers[tier].Get().(*[]byte); ok {
		*buf = (*buf)[:length]
		return buf
	}
	buf := make([]byte, length, 1<<tier)
	return &buf
}

func (p *unclearedPool) Put(buf *[]byte) {
	p.tiers[bits.Len(uint(cap(*buf)))-1].Put(buf)
}
