//go:build linux || darwin

package corpus_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/appendfirst"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/asynclog"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/auditlog"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/badrecord"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/batcher"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/busychain"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/cache"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/channel"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/clientworker"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/coalesce"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/collected"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/commithooks"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/comparison"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/debounce"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/detached"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/downloadahead"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/downstream"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/embeddedoption"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/errorstringer"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/events"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/evicted"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/groupcause"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/grouperror"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/header"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/installedcache"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/interceptedreply"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/lateabandon"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/lru"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/mapsnapshot"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/messagemap"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/mirrored"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/movedoptions"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/multireader"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/newbuffer"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/numberlist"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/observedlog"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/oneof"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/parallelparts"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/partlist"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/prependedlink"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/prependedoptions"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/previous"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/pulled"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/queuedfields"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/quorum"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/readahead"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/recovered"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/recursivefold"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/recursiveresult"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/reflected"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/replay"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/replycache"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/resendable"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/reversedchain"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/scratch"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/sentstats"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/shallowclone"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/smallcopy"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/sorter"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/splitlines"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/statsend"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/stringer"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/submessage"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/throughbuilt"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/tiered"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/trimmed"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/unsafestring"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/validated"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/webhook"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/writebehind"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/keeps/writererror"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/allocvalue"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/builderfunc"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedalloc"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedbuffer"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedbuilt"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedclone"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedencoding"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/cachedlist"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/clientrows"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/closedreply"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/closedsmall"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/closedunmarshal"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/deepbuilt"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/deferrelease"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/keptchunk"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/latebuilder"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/laterscope"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/loantwice"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/maskchunk"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/previouspage"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/refill"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/refilledbuffer"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/releasedbytes"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/releasedloan"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/releaseheld"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/releasetwice"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/splitreleased"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/misuse/stalehandle"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/abandonloop"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/abandonpinned"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/alloc"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/buildresponse"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/buildstream"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/buildunscoped"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/chainloop"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/chunks"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/clientcopies"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/clientscope"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/cloneall"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/clonecache"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/clonetemplate"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/compressed"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/copyingstore"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/deadletter"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/detachedfetch"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/downloadproxy"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/echo"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/encodedrows"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/filterparts"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/gather"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/groupcommit"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/hold"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/inflight"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/installed"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/intercepted"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/iterator"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/joined"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/jsondecode"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/keepbehind"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/keepbuilt"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/keepfirst"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/keepqueue"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/keptreply"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/lastmessage"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/lengths"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/logged"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/mapdefaults"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/mappedhalves"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/marshalqueue"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/messagestrings"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/metering"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/middleware"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/nestedscope"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/oneofchild"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/optionalfallback"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/pipe"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/previouscopy"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/protoclone"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/quota"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/releaseonce"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/replacefield"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/replicate"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/reusedmessage"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/scanner"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/scopeunmarshal"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/scratchlist"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/sendbuffers"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/slicehandle"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/sorted"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/spool"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/statspayload"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/streamreader"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/stringindex"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/subscription"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/timeout"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/unaryproxy"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/unpackany"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/unscopedsibling"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/safe/uploadproxy"
)

// These match the headlines of rebuftest's reports.
const (
	usedBorrowed = `use of \d+ bytes borrowed by /\S+ after their release`
	usedBuffer   = `use of \d+ bytes after their release`
	frozenWrite  = `write to \d+ bytes after they were frozen`
)

type program struct {
	run func(testing.TB)
	// report is the headline that the program must fail with. A safe one has none.
	report string
	// usedByGRPC means that the late use is in gRPC's encoder, so the line at fault is the release.
	usedByGRPC bool
}

var programs = map[string]program{
	"keeps/appendfirst":      {run: appendfirst.Run, report: usedBorrowed},
	"keeps/asynclog":         {run: asynclog.Run, report: usedBorrowed},
	"keeps/auditlog":         {run: auditlog.Run, report: usedBorrowed},
	"keeps/badrecord":        {run: badrecord.Run, report: usedBorrowed},
	"keeps/batcher":          {run: batcher.Run, report: usedBorrowed},
	"keeps/busychain":        {run: busychain.Run, report: usedBorrowed},
	"keeps/cache":            {run: cache.Run, report: usedBorrowed},
	"keeps/channel":          {run: channel.Run, report: usedBorrowed},
	"keeps/clientworker":     {run: clientworker.Run, report: usedBorrowed},
	"keeps/coalesce":         {run: coalesce.Run, report: usedBorrowed},
	"keeps/collected":        {run: collected.Run, report: usedBorrowed},
	"keeps/commithooks":      {run: commithooks.Run, report: usedBorrowed},
	"keeps/comparison":       {run: comparison.Run, report: usedBorrowed},
	"keeps/debounce":         {run: debounce.Run, report: usedBorrowed},
	"keeps/detached":         {run: detached.Run, report: usedBorrowed},
	"keeps/downloadahead":    {run: downloadahead.Run, report: usedBorrowed},
	"keeps/downstream":       {run: downstream.Run, report: usedBorrowed},
	"keeps/embeddedoption":   {run: embeddedoption.Run, report: usedBorrowed},
	"keeps/errorstringer":    {run: errorstringer.Run, report: usedBorrowed},
	"keeps/events":           {run: events.Run, report: usedBorrowed},
	"keeps/evicted":          {run: evicted.Run, report: usedBorrowed},
	"keeps/groupcause":       {run: groupcause.Run, report: usedBorrowed},
	"keeps/grouperror":       {run: grouperror.Run, report: usedBorrowed},
	"keeps/header":           {run: header.Run, report: usedBorrowed},
	"keeps/installedcache":   {run: installedcache.Run, report: usedBorrowed},
	"keeps/interceptedreply": {run: interceptedreply.Run, report: usedBorrowed},
	"keeps/lateabandon":      {run: lateabandon.Run, report: usedBorrowed},
	"keeps/lru":              {run: lru.Run, report: usedBorrowed},
	"keeps/mapsnapshot":      {run: mapsnapshot.Run, report: usedBorrowed},
	"keeps/messagemap":       {run: messagemap.Run, report: usedBorrowed},
	"keeps/mirrored":         {run: mirrored.Run, report: usedBorrowed},
	"keeps/movedoptions":     {run: movedoptions.Run, report: usedBorrowed},
	"keeps/multireader":      {run: multireader.Run, report: usedBorrowed},
	"keeps/newbuffer":        {run: newbuffer.Run, report: usedBorrowed},
	"keeps/numberlist":       {run: numberlist.Run, report: usedBorrowed},
	"keeps/observedlog":      {run: observedlog.Run, report: usedBorrowed},
	"keeps/oneof":            {run: oneof.Run, report: usedBorrowed},
	"keeps/parallelparts":    {run: parallelparts.Run, report: usedBorrowed},
	"keeps/partlist":         {run: partlist.Run, report: usedBorrowed},
	"keeps/prependedlink":    {run: prependedlink.Run, report: usedBorrowed},
	"keeps/prependedoptions": {run: prependedoptions.Run, report: usedBorrowed},
	"keeps/previous":         {run: previous.Run, report: usedBorrowed},
	"keeps/pulled":           {run: pulled.Run, report: usedBorrowed},
	"keeps/queuedfields":     {run: queuedfields.Run, report: usedBorrowed},
	"keeps/quorum":           {run: quorum.Run, report: usedBorrowed},
	"keeps/readahead":        {run: readahead.Run, report: usedBorrowed},
	"keeps/recovered":        {run: recovered.Run, report: usedBorrowed},
	"keeps/recursivefold":    {run: recursivefold.Run, report: usedBorrowed},
	"keeps/recursiveresult":  {run: recursiveresult.Run, report: usedBorrowed},
	"keeps/reflected":        {run: reflected.Run, report: usedBorrowed},
	"keeps/replay":           {run: replay.Run, report: usedBorrowed},
	"keeps/replycache":       {run: replycache.Run, report: usedBorrowed},
	"keeps/resendable":       {run: resendable.Run, report: usedBorrowed},
	"keeps/reversedchain":    {run: reversedchain.Run, report: usedBorrowed},
	"keeps/scratch":          {run: scratch.Run, report: usedBorrowed},
	"keeps/sentstats":        {run: sentstats.Run, report: usedBorrowed},
	"keeps/shallowclone":     {run: shallowclone.Run, report: usedBorrowed},
	"keeps/smallcopy":        {run: smallcopy.Run, report: usedBorrowed},
	"keeps/sorter":           {run: sorter.Run, report: usedBorrowed},
	"keeps/splitlines":       {run: splitlines.Run, report: usedBorrowed},
	"keeps/statsend":         {run: statsend.Run, report: usedBorrowed},
	"keeps/stringer":         {run: stringer.Run, report: usedBorrowed},
	"keeps/submessage":       {run: submessage.Run, report: usedBorrowed},
	"keeps/throughbuilt":     {run: throughbuilt.Run, report: usedBorrowed},
	"keeps/tiered":           {run: tiered.Run, report: usedBorrowed},
	"keeps/trimmed":          {run: trimmed.Run, report: usedBorrowed},
	"keeps/unsafestring":     {run: unsafestring.Run, report: usedBorrowed},
	"keeps/validated":        {run: validated.Run, report: usedBorrowed},
	"keeps/webhook":          {run: webhook.Run, report: usedBorrowed},
	"keeps/writebehind":      {run: writebehind.Run, report: usedBorrowed},
	"keeps/writererror":      {run: writererror.Run, report: usedBorrowed},

	"misuse/allocvalue":      {run: allocvalue.Run, report: usedBorrowed},
	"misuse/builderfunc":     {run: builderfunc.Run, report: usedBorrowed},
	"misuse/cachedalloc":     {run: cachedalloc.Run, report: usedBorrowed},
	"misuse/cachedbuffer":    {run: cachedbuffer.Run, report: usedBuffer},
	"misuse/cachedbuilt":     {run: cachedbuilt.Run, report: usedBorrowed},
	"misuse/cachedclone":     {run: cachedclone.Run, report: usedBorrowed},
	"misuse/cachedencoding":  {run: cachedencoding.Run, report: usedBorrowed},
	"misuse/cachedlist":      {run: cachedlist.Run, report: usedBorrowed},
	"misuse/clientrows":      {run: clientrows.Run, report: usedBorrowed},
	"misuse/closedreply":     {run: closedreply.Run, report: usedBorrowed},
	"misuse/closedsmall":     {run: closedsmall.Run, report: usedBuffer},
	"misuse/closedunmarshal": {run: closedunmarshal.Run, report: usedBuffer},
	"misuse/deepbuilt":       {run: deepbuilt.Run, report: usedBorrowed},
	"misuse/deferrelease":    {run: deferrelease.Run, report: usedBuffer, usedByGRPC: true},
	"misuse/keptchunk":       {run: keptchunk.Run, report: usedBuffer},
	"misuse/latebuilder":     {run: latebuilder.Run, report: usedBorrowed},
	"misuse/laterscope":      {run: laterscope.Run, report: usedBorrowed},
	"misuse/loantwice":       {run: loantwice.Run, report: "a Loan was released twice"},
	"misuse/maskchunk":       {run: maskchunk.Run, report: frozenWrite},
	"misuse/previouspage":    {run: previouspage.Run, report: usedBorrowed},
	"misuse/refill":          {run: refill.Run, report: frozenWrite},
	"misuse/refilledbuffer":  {run: refilledbuffer.Run, report: usedBuffer},
	"misuse/releasedbytes":   {run: releasedbytes.Run, report: usedBuffer},
	"misuse/releasedloan":    {run: releasedloan.Run, report: usedBorrowed},
	"misuse/releaseheld":     {run: releaseheld.Run, report: "a Buffer was released twice"},
	"misuse/releasetwice":    {run: releasetwice.Run, report: "a Buffer was released twice"},
	"misuse/splitreleased":   {run: splitreleased.Run, report: usedBuffer},
	"misuse/stalehandle":     {run: stalehandle.Run, report: "Len of a Buffer after its release"},

	"safe/abandonloop":      {run: abandonloop.Run},
	"safe/abandonpinned":    {run: abandonpinned.Run},
	"safe/alloc":            {run: alloc.Run},
	"safe/buildresponse":    {run: buildresponse.Run},
	"safe/buildstream":      {run: buildstream.Run},
	"safe/buildunscoped":    {run: buildunscoped.Run},
	"safe/chainloop":        {run: chainloop.Run},
	"safe/chunks":           {run: chunks.Run},
	"safe/clientcopies":     {run: clientcopies.Run},
	"safe/clientscope":      {run: clientscope.Run},
	"safe/cloneall":         {run: cloneall.Run},
	"safe/clonecache":       {run: clonecache.Run},
	"safe/clonetemplate":    {run: clonetemplate.Run},
	"safe/compressed":       {run: compressed.Run},
	"safe/copyingstore":     {run: copyingstore.Run},
	"safe/deadletter":       {run: deadletter.Run},
	"safe/detachedfetch":    {run: detachedfetch.Run},
	"safe/downloadproxy":    {run: downloadproxy.Run},
	"safe/echo":             {run: echo.Run},
	"safe/encodedrows":      {run: encodedrows.Run},
	"safe/filterparts":      {run: filterparts.Run},
	"safe/gather":           {run: gather.Run},
	"safe/groupcommit":      {run: groupcommit.Run},
	"safe/hold":             {run: hold.Run},
	"safe/inflight":         {run: inflight.Run},
	"safe/installed":        {run: installed.Run},
	"safe/intercepted":      {run: intercepted.Run},
	"safe/iterator":         {run: iterator.Run},
	"safe/joined":           {run: joined.Run},
	"safe/jsondecode":       {run: jsondecode.Run},
	"safe/keepbehind":       {run: keepbehind.Run},
	"safe/keepbuilt":        {run: keepbuilt.Run},
	"safe/keepfirst":        {run: keepfirst.Run},
	"safe/keepqueue":        {run: keepqueue.Run},
	"safe/keptreply":        {run: keptreply.Run},
	"safe/lastmessage":      {run: lastmessage.Run},
	"safe/lengths":          {run: lengths.Run},
	"safe/logged":           {run: logged.Run},
	"safe/mapdefaults":      {run: mapdefaults.Run},
	"safe/mappedhalves":     {run: mappedhalves.Run},
	"safe/marshalqueue":     {run: marshalqueue.Run},
	"safe/messagestrings":   {run: messagestrings.Run},
	"safe/metering":         {run: metering.Run},
	"safe/middleware":       {run: middleware.Run},
	"safe/nestedscope":      {run: nestedscope.Run},
	"safe/oneofchild":       {run: oneofchild.Run},
	"safe/optionalfallback": {run: optionalfallback.Run},
	"safe/pipe":             {run: pipe.Run},
	"safe/previouscopy":     {run: previouscopy.Run},
	"safe/protoclone":       {run: protoclone.Run},
	"safe/quota":            {run: quota.Run},
	"safe/releaseonce":      {run: releaseonce.Run},
	"safe/replacefield":     {run: replacefield.Run},
	"safe/replicate":        {run: replicate.Run},
	"safe/reusedmessage":    {run: reusedmessage.Run},
	"safe/scanner":          {run: scanner.Run},
	"safe/scopeunmarshal":   {run: scopeunmarshal.Run},
	"safe/scratchlist":      {run: scratchlist.Run},
	"safe/sendbuffers":      {run: sendbuffers.Run},
	"safe/slicehandle":      {run: slicehandle.Run},
	"safe/sorted":           {run: sorted.Run},
	"safe/spool":            {run: spool.Run},
	"safe/statspayload":     {run: statspayload.Run},
	"safe/streamreader":     {run: streamreader.Run},
	"safe/stringindex":      {run: stringindex.Run},
	"safe/subscription":     {run: subscription.Run},
	"safe/timeout":          {run: timeout.Run},
	"safe/unaryproxy":       {run: unaryproxy.Run},
	"safe/unpackany":        {run: unpackany.Run},
	"safe/unscopedsibling":  {run: unscopedsibling.Run},
	"safe/uploadproxy":      {run: uploadproxy.Run},
}

var only = flag.String("program", "", "run this program, such as keeps/cache, in this process")

// TestLabels runs each program in a process of its own, since a caught access crashes it.
func TestLabels(t *testing.T) {
	if *only != "" {
		p, ok := programs[*only]
		if !ok {
			t.Fatalf("there is no program %q", *only)
		}
		p.run(t)
		return
	}
	for _, label := range []string{"safe", "keeps", "misuse"} {
		folders, err := os.ReadDir(label)
		if err != nil {
			t.Fatal(err)
		}
		for _, folder := range folders {
			name := path.Join(label, folder.Name())
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p, ok := programs[name]
				switch {
				case !ok:
					t.Fatal("the folder has no row in the table of programs")
				case label == "safe":
					confirmSafe(t, name)
				default:
					confirmFault(t, name, p)
				}
			})
		}
	}
}

func confirmSafe(t *testing.T, name string) {
	if lines := faultLines(t, name); len(lines) != 0 {
		t.Errorf("lines marked as faults: got %v, want none", lines)
	}
	output, err := runChild(t, name)
	if err != nil || strings.Contains(output, "rebuftest: ") {
		t.Errorf("got error %v, want a pass with nothing from rebuftest:\n%s", err, output)
	}
}

func confirmFault(t *testing.T, name string, p program) {
	lines := faultLines(t, name)
	if len(lines) != 1 {
		t.Fatalf("lines marked as faults: got %v, want one", lines)
	}
	if p.report == "" {
		t.Fatal("the program's row names no report")
	}
	output, err := runChild(t, name)
	if err == nil {
		t.Fatalf("the program passed, want it to fail:\n%s", output)
	}

	// A report is a headline and some stacks, between blank lines. The first stack is the misuse's.
	report := regexp.MustCompile(`rebuftest: (?:TestLabels: )?` + p.report + `\n *\n(?s:(.*?)\n *\n(.*?)\n *\n)`)
	stacks := report.FindStringSubmatch(output)
	if stacks == nil {
		t.Fatalf("want a report of %q in:\n%s", p.report, output)
	}
	stack, want := stacks[1], lines[0]+"\n"
	if p.usedByGRPC {
		// A deferred release runs at the function's return, so its stack has another line.
		stack, want = stacks[2], source(name)
	}
	if !strings.Contains(stack+"\n", want) {
		t.Errorf("want %q in this stack:\n%s", want, stack)
	}
}

func runChild(t *testing.T, name string) (output string, _ error) {
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// This also waits for rebuftest's monitor, which shares the pipe and writes after the crash.
	out, err := exec.CommandContext(ctx, executable, "-test.run=^TestLabels$", "-test.v", "-program="+name).CombinedOutput()
	return string(out), err
}

func source(name string) string { return path.Join(name, path.Base(name)+".go") }

// faultLines returns the marked lines of a program, as file:line.
func faultLines(t *testing.T, name string) []string {
	text, err := os.ReadFile(filepath.FromSlash(source(name)))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for i, line := range strings.Split(string(text), "\n") {
		if strings.HasSuffix(line, "// fault") {
			lines = append(lines, fmt.Sprintf("%s:%d", source(name), i+1))
		}
	}
	return lines
}
