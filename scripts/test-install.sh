#!/usr/bin/env bash
# Builds and runs programs outside the checkout against the modules as committed at HEAD:
# rebuf from a module zip, from a git URL and from a clone, and the others from the clone.
set -euo pipefail
cd "$(dirname "$0")/.."

export GOWORK=off
checkout=$PWD
module=$(go list -m)
temp=$(mktemp -d)
trap 'rm -rf "$temp"' EXIT

# Each route gets a module cache of its own, so that no made-up version reaches the
# user's. That one is only read, as a proxy, which spares most downloads.
proxies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOFLAGS="-modcacherw -trimpath" GONOSUMDB=$module

# Usage: try PROGRAM ROUTE [ARGUMENT...]
# Try puts the program in a new module, has the route add rebuf to that, and runs it.
try() (
	echo "== $*"
	mkdir "$temp/$1.$2"
	cd "$temp/$1.$2"
	cp "$checkout/scripts/testdata/$1/main.go" .
	export GOMODCACHE=$temp/$2.cache GOPROXY=$proxies
	go mod init example.test/newcomer
	"${@:2}"
	go mod tidy
	go list -m "$module"
	go run .
)

from_zip() {
	local version=v0.0.0-local folder=$temp/proxy/$module/@v nested
	mkdir -p "$folder"
	# A module's zip leaves out the modules nested in it.
	nested=$(git -C "$checkout" ls-files '*/go.mod' | sed 's|^|:!|; s|/go.mod$||')
	# shellcheck disable=SC2086 # one word for each module
	git -C "$checkout" archive --prefix="$module@$version/" -o "$folder/$version.zip" HEAD -- . $nested
	git -C "$checkout" show HEAD:go.mod >"$folder/$version.mod"
	echo "{\"Version\": \"$version\"}" >"$folder/$version.info"
	echo "$version" >"$folder/list"
	GOPROXY=file://$temp/proxy,$GOPROXY
	go mod edit -require="$module@$version"
}

from_git() {
	# A repository of its own has a branch even if the checkout is detached or shallow.
	git init --quiet --bare --initial-branch=main "$temp/origin.git"
	git -C "$temp/origin.git" fetch --quiet --update-shallow "$checkout" HEAD:refs/heads/main
	export GOPRIVATE=${module%/*} GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0=url.file://$temp/origin.git.insteadOf GIT_CONFIG_VALUE_0=https://$module
	go get "$module@main"
}

# This is the route that the README gives. Its arguments are the adapters to add.
from_clone() {
	go mod edit -require="$module@v0.0.0" -replace="$module=../rebuf"
	for adapter; do
		go mod edit -require="$module/$adapter@v0.0.0" -replace="$module/$adapter=../rebuf/$adapter"
	done
	go mod tidy
	go get google.golang.org/grpc@latest
}

# Usage: expect_report PROGRAM TEXT
# The installed rebufvet must say that of a program which has been tried from the clone.
expect_report() (
	echo "== rebufvet $1"
	cd "$temp/$1.from_clone"
	GOMODCACHE=$temp/from_clone.cache GOPROXY=$proxies "$temp/bin/rebufvet" . | tee report.txt
	grep --quiet --fixed-strings "$2" report.txt
)

git -c advice.detachedHead=false clone --quiet "$checkout" "$temp/rebuf"
try newcomer from_zip
try newcomer from_git
try newcomer from_clone
try connect from_clone rebufconnect
try flight from_clone rebufflight

env -u GOWORK -u GOFLAGS GOBIN="$temp/bin" go install -C "$temp/rebuf" ./cmd/rebufvet
expect_report newcomer '/grpc.testing.TestService/UnaryCall: safe'
expect_report connect 'a Connect handler was not read'
