package compressor

import "io"

const (
	// pieceSize fills a tier of gRPC's default pool, whose next is 1 MiB.
	pieceSize = 32 << 10
	// largestUnpooled is the size up to which gRPC allocates instead of pooling.
	largestUnpooled = 1 << 10
)

// A pieceWriter regroups an encoder's output, because gRPC copies each Write to
// a buffer of its own. It writes more than largestUnpooled bytes at a time,
// unless that is all there is, and at most pieceSize.
type pieceWriter struct {
	dst io.Writer
	// held[:n] is not yet written. The room past a piece keeps the last one of
	// a message from being a scrap.
	n    int
	held [pieceSize + largestUnpooled]byte
}

func (w *pieceWriter) reset(dst io.Writer) { w.dst, w.n = dst, 0 }

func (w *pieceWriter) Write(p []byte) (int, error) {
	total := len(p)
	for len(p) > len(w.held)-w.n {
		if w.n == 0 {
			if err := w.emit(p[:pieceSize]); err != nil {
				return total - len(p), err
			}
			p = p[pieceSize:]
			continue
		}
		if w.n < pieceSize {
			p = p[copy(w.held[w.n:pieceSize], p):]
			w.n = pieceSize
		}
		if err := w.emit(w.held[:pieceSize]); err != nil {
			return total - len(p), err
		}
		w.n = copy(w.held[:], w.held[pieceSize:w.n])
	}
	w.n += copy(w.held[w.n:], p)
	return total, nil
}

// flush writes what is held, at the end of a message.
func (w *pieceWriter) flush() error {
	rest := w.held[:w.n]
	if len(rest) > pieceSize {
		if err := w.emit(rest[:pieceSize/2]); err != nil {
			return err
		}
		rest = rest[pieceSize/2:]
	}
	if len(rest) == 0 {
		return nil
	}
	return w.emit(rest)
}

func (w *pieceWriter) emit(piece []byte) error {
	n, err := w.dst.Write(piece)
	if err == nil && n < len(piece) {
		return io.ErrShortWrite
	}
	return err
}
