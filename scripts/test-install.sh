#!/usr/bin/env bash
# Builds and runs a program outside the checkout against the module as committed
# at HEAD: from a module zip, from a git URL, and from a clone.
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

# try runs the function $1 in a new module, to add rebuf to it, and then the program.
try() (
	echo "== $1"
	mkdir "$temp/$1"
	cd "$temp/$1"
	cp "$checkout/scripts/testdata/newcomer/main.go" .
	export GOMODCACHE=$temp/$1.cache GOPROXY=$proxies
	go mod init example.test/newcomer
	"$1"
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

# This is the route that the README gives.
from_clone() {
	git -c advice.detachedHead=false clone --quiet "$checkout" ../rebuf
	go mod edit -require="$module@v0.0.0" -replace="$module=../rebuf"
	go mod tidy
	go get google.golang.org/grpc@latest
}

try from_zip
try from_git
try from_clone
