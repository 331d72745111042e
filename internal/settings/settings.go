// Package settings holds what rebuf's options set, so that rebuftest can make options
// of its own, and apply them to Recyclers that other code makes.
package settings

import (
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/pool"
)

// Settings configures a Recycler.
type Settings struct {
	Pool          *pool.Pool
	WithoutCodec  bool
	BulkTransport bool
	Scoped        []string
	WholeMessages []string // those of Scoped that lend whole messages
	Threshold     int
	VTProto       bool
	VTAliasing    bool
	NewReclaim    func() *reclaim.Bytes // called by each New
	Survey        bool
	Watcher       block.Watcher
	Strict        bool // read only by rebuftest
}
