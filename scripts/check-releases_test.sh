#!/usr/bin/env bash
# Tests which lines of apidiff's report a changelog excuses in check-releases.sh.
set -euo pipefail
source "$(dirname "$0")/check-releases.sh"

changelog=$(mktemp)
trap 'rm -f "$changelog"' EXIT
status=0

# expect WANT REPORT checks that WANT is what the changelog leaves of the report.
expect() {
	local got
	got=$(unannounced example.com/rebuf "$changelog" <<<"$2")
	if [ "$got" != "$1" ]; then
		printf 'With the changelog "%s", the report "%s" left "%s", want "%s".\n' "$(cat "$changelog" 2>&1)" "$2" "$got" "$1" >&2
		status=1
	fi
}
excuses() { echo "$1" >"$changelog" && expect '' "$2"; }
refuses() { echo "$1" >"$changelog" && expect "$2" "$2"; }

excuses 'Both `Other` and `WithVTProto` are gone.' '- WithVTProto: removed'
excuses '`rebuf.WithVTProto`' '- WithVTProto: removed'
refuses '`WithVTProto`' '- WithVTProtoAliasing: removed'
refuses '`WithVTProtoAliasing`' '- WithVTProto: removed'
refuses 'WithVTProto is gone.' '- WithVTProto: removed'
refuses '`a`WithVTProto`b`' '- WithVTProto: removed'
refuses '`Option`' '- New: changed from func(Option) to func()'
excuses '' '- Option: changed from func(*config) to func(*config)'
refuses '' '- Option: changed from func(*config) to func(*settings)'

excuses '`Recycler.ReadAll`' '- (*Recycler).ReadAll: removed'
excuses '`Buffer.Len`' '- Buffer.Len: changed from func() int to func() int64'
refuses '`ReadAll` and `Recycler`' '- (*Recycler).ReadAll: removed'
refuses '`Recycler.ReadAll`' '- Recycler: removed'
refuses '`BufferXLen`' '- Buffer.Len: removed'
excuses '`Objects.Get`' '- ./autopool.(*Objects[K, V]).Get: removed'
excuses '`Pool.Get`' '- ./internal/core.(*State).Get, method set of *Pool: removed'
refuses '`State.Get`' '- ./internal/core.(*State).Get, method set of *Pool: removed'

excuses '`Stats.IdleBytes`' '- ./pool.Stats.IdleBytes: removed'
excuses '`pool.Pool.Get`' '- ./pool.(*Pool).Get: removed'
excuses '`gzip.WithLevel`' '- ./compress/gzip.WithLevel: removed'
refuses '`gzip.WithLevel`' '- ./compress/zstd.WithLevel: removed'
refuses '`rebuf.New`' '- ./pool.New: removed'
excuses '`example.com/rebuf/pool`' '- package example.com/rebuf/pool: removed'
refuses '`example.com/rebuf`' '- package example.com/rebuf/pool: removed'
refuses '`` and `first`' 'first: a line of another form'

echo '`B`' >"$changelog"
expect $'- A: removed\n- C: removed' $'- A: removed\n- B: removed\n- C: removed'

rm "$changelog"
expect '- B: removed' '- B: removed'

exit "$status"
