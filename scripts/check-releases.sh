#!/usr/bin/env bash
# Usage: check-releases.sh APIDIFF COMMIT...
# Fails if a program that compiles against one of the commits could fail against the checkout,
# unless CHANGELOG.md names the broken identifier in backquotes.
#
# The name must be whole: `Name`, or `Type.Name` for a method or a field. It may start with its
# package, as in `gzip.WithLevel`, and then it counts for that package only. A removed package is
# named by its import path. apidiff leaves internal packages out of the comparison.
set -euo pipefail

# These are the directories of the released modules.
modules=(. rebufconnect rebufflight cmd/rebufvet)

# names_for MODULE LINE prints each name that excuses a line of apidiff's report on a module.
# It prints nothing for a line that it does not understand, so that line fails the check.
names_for() {
	local package=${1##*/} subject=${2#- }
	[[ $2 == '- '*': '* ]] || return 0
	subject=${subject%%: *}
	if [[ $subject == 'package '* ]]; then
		echo "${subject#package }"
		return
	fi
	# Receivers lose their punctuation and type parameters: (*List[T]).Get becomes List.Get.
	subject=$(sed 's/\[[^]]*\]//g; s/[(*)]//g' <<<"$subject")
	local in_directory='^[^,]*/([^./,]+)\.(.*)$' promoted='\.([^.,]+), method set of (.*)$'
	if [[ $subject =~ $promoted ]]; then
		# Users know a promoted method by the outer type, whose package apidiff does not give.
		echo "${BASH_REMATCH[2]}.${BASH_REMATCH[1]}"
		return
	fi
	if [[ $subject =~ $in_directory ]]; then
		package=${BASH_REMATCH[1]}
		subject=${BASH_REMATCH[2]}
	fi
	printf '%s\n' "$subject" "$package.$subject"
}

# unannounced MODULE CHANGELOG copies from its input the lines of apidiff's report that the
# changelog does not excuse. A missing changelog excuses nothing.
unannounced() {
	local announced='' line name
	if [ -e "$2" ]; then
		announced=$(awk -F '`' '{ for (i = 2; i < NF; i += 2) print $i }' "$2")
	fi
	# A type that reads the same before and after has only had an unexported alias's target move,
	# which no program can name.
	local same_to_users=': changed from (.*) to (.*)$'
	while IFS= read -r line; do
		if [[ $line =~ $same_to_users && ${BASH_REMATCH[1]} == "${BASH_REMATCH[2]}" ]]; then
			continue
		fi
		for name in $(names_for "$1" "$line"); do
			if grep -qxF -e "$name" <<<"$announced"; then
				continue 2
			fi
		done
		echo "$line"
	done
}

main() {
	cd "$(dirname "$0")/.."
	export GOWORK=off
	local apidiff=$1 status=0 release directory module
	shift
	temp=$(mktemp -d)
	trap 'rm -rf "$temp"' EXIT

	for release; do
		mkdir "$temp/$release"
		git archive "$release" | tar -x -C "$temp/$release"
		for directory in "${modules[@]}"; do
			# A module that is newer than the release has no programs to break.
			[ -e "$temp/$release/$directory/go.mod" ] || continue
			module=$(go list -C "$temp/$release/$directory" -m)
			(cd "$temp/$release/$directory" && "$apidiff" -m -w "$temp/release.api" "$module")
			(cd "$directory" && "$apidiff" -m -w "$temp/current.api" "$module")
			"$apidiff" -m -incompatible "$temp/release.api" "$temp/current.api" 2>"$temp/log" >"$temp/report" || {
				cat "$temp/log" >&2
				exit 1
			}
			unannounced "$module" CHANGELOG.md <"$temp/report" >"$temp/unannounced"
			if [ -s "$temp/unannounced" ]; then
				echo "These changes to $module break programs written against $release:" >&2
				cat "$temp/unannounced" >&2
				status=1
			fi
		done
	done
	if [ "$status" -ne 0 ]; then
		echo 'If a change is meant, name it in CHANGELOG.md as `Name` or `Type.Name`.' >&2
	fi
	return "$status"
}

# The test sources this file for its functions.
if [ "${BASH_SOURCE[0]}" = "$0" ]; then
	main "$@"
fi
