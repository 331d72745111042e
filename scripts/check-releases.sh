#!/usr/bin/env bash
# Usage: check-releases.sh APIDIFF COMMIT...
# Fails if a program that compiles against one of the commits could fail against the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

export GOWORK=off
apidiff=$1
shift
module=$(go list -m)
temp=$(mktemp -d)
trap 'rm -rf "$temp"' EXIT

"$apidiff" -m -w "$temp/current.api" "$module"
for release; do
	mkdir "$temp/$release"
	git archive "$release" | tar -x -C "$temp/$release"
	(cd "$temp/$release" && "$apidiff" -m -w "../$release.api" "$module")
	"$apidiff" -m -incompatible "$temp/$release.api" "$temp/current.api" 2>"$temp/log" >"$temp/report" || {
		cat "$temp/log" >&2
		exit 1
	}
	if [ -s "$temp/report" ]; then
		echo "These changes break programs written against $release:" >&2
		cat "$temp/report" >&2
		exit 1
	fi
done
