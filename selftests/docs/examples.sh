#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Keeps the manual's examples true.
#
#   examples.sh extract DIR   write out each block after a "<!-- run: NAME -->", for a guest to run
#   examples.sh check         every other block must be something that a test compiles or runs,
#                             and all the C of one page must come from one client
set -eu

top=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Each block becomes a file "LANGUAGE/PAGE.LINE", or "run/NAME". Those in a folder below that
# have tests of their own.
mkdir "$work/c" "$work/make" "$work/sh" "$work/text" "$work/run" "$work/run/install" "$work/run/recipes"
awk -v work="$work" '
	/^<!-- run: / { name = $3; next }
	/^```/ && out { close(out); out = name = ""; next }
	/^```/ {
		page = FILENAME
		sub(/.*\//, "", page)
		out = work "/" (name ? "run/" name : (substr($0, 4) ? substr($0, 4) : "text") "/" page "." FNR)
		next
	}
	out { print >out }' "$top/README.md" "$top"/docs/*.md

# quotes BLOCK FILE...: one of the files holds the block, line for line.
quotes()
{
	text=$(cat "$1")
	shift
	for file; do
		case $(cat "$file") in
		*"$text"*) return 0 ;;
		esac
	done
	return 1
}

# A command is a target of the Makefile, or stands in a test as it does in the manual.
is_tested()
{
	command=$(echo "$1" | sed 's/ *#.*//; s/^sudo //')
	target=$(echo "$command" | sed -n 's/^make \([a-z][a-z-]*\).*/\1/p')
	case $command in
	make | "make "[A-Z]*) ;;
	"make "[a-z]*) sed -n '/^\.PHONY/,$p' "$top/Makefile" | grep -qw -- "$target" ;;
	*) grep -rqF --include='*.sh' -- "$command" "$top/selftests" ;;
	esac
}

# quotes_one_client PAGE: one sample, or one file of cases, holds all of the page's C.
quotes_one_client()
{
	for client in "$top"/samples/*/ "$top"/selftests/cases/docs/*.c; do
		find "$client" -name '*.[ch]' -exec cat {} + >"$work/client"
		for block in "$work/c/$1".*; do
			quotes "$block" "$work/client" || continue 2
		done
		return 0
	done
	return 1
}

check()
{
	status=0
	for page in $(printf '%s\n' "$work"/c/* | sed 's|.*/||; s/\.[0-9]*$//' | sort -u); do
		quotes_one_client "$page" || { echo "$page: its C is not from one tested client"; status=1; }
	done
	for block in "$work"/make/*; do
		quotes "$block" "$top"/selftests/packaging/clients/* ||
			{ echo "${block##*/}: not from a tested file"; status=1; }
	done
	for block in "$work"/sh/*; do
		while read -r line; do
			is_tested "$line" || { echo "${block##*/}: no test runs: $line"; status=1; }
		done <"$block"
	done
	return $status
}

case ${1-} in
extract) mkdir -p "$2" && cp -r "$work/run/." "$2" ;;
check) check ;;
*) sed -n 's/^#   /usage: /p' "$0" >&2; exit 2 ;;
esac
