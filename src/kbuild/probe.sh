#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: probe.sh HEADER PROBE-DIR COMPILER [FLAG...]
#
# Compiles each NAME.c in PROBE-DIR, and defines HAVE_NAME in HEADER if it
# compiles. A probe says in comments what its failure means:
#
#   Absent if: REGEX   every error must match; any other stops the build
#   Required: TEXT     being absent stops the build too, with this line
set -eu

header=$1 probes=$2
shift 2
work=$header.d
export LC_ALL=C

# Changes with the compiler's command, the probes, or any header that they read.
fingerprint()
{
	{
		echo "$PWD ${KERNELRELEASE-} $*"
		cat "$0" "$probes"/*.c
		cat "$work"/*.dep | tr -s '\134 ' '\n' | grep '\.h$' | sort -u |
			xargs -r stat -L -c '%n %s %Y'
	} 2>/dev/null | cksum
}

field()
{
	sed -n "s|^/\\* $2: \\(.*\\) \\*/\$|\\1|p" "$1"
}

if [ -f "$header" ] && [ "$(fingerprint "$@")" = "$(cat "$work/key" 2>/dev/null)" ]; then
	exit 0
fi

echo "  PROBE   $header"
rm -rf "$work"
mkdir -p "$work"
# shellcheck disable=SC2016 # for the inner shell
find "$probes/" -maxdepth 1 -name '*.c' -print0 |
	xargs -0 -P "$(nproc)" -I {} sh -c '
		out=$1/$(basename "$2" .c) source=$2
		shift 2
		"$@" -fsyntax-only -Wno-error -Wno-missing-prototypes -Wno-missing-declarations \
			-Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
			-fdiagnostics-color=never -Wp,-MD,"$out.dep" "$source" >"$out.log" 2>&1 &&
			touch "$out.ok"
		exit 0' sh "$work" {} "$@"

echo '/* Made by probe.sh. */' >"$work/header"
# On an unsupported kernel other probes fail too, so the required ones go first.
{ grep -l '^/\* Required: ' "$probes"/*.c || true; grep -L '^/\* Required: ' "$probes"/*.c || true; } |
while read -r source; do
	name=$(basename "$source" .c)
	if [ -e "$work/$name.ok" ]; then
		echo "#define HAVE_$(echo "$name" | tr '[:lower:]' '[:upper:]') 1" >>"$work/header"
		continue
	fi

	errors=$(sed -n 's/^.*[ :]error: //p' "$work/$name.log")
	if [ -z "$errors" ] || echo "$errors" | grep -Evq "$(field "$source" 'Absent if')"; then
		echo "fragbuf: the probe $source failed for an unexpected reason:"
		cat "$work/$name.log"
		echo "fragbuf: the kernel was built with" \
		     "$(sed -n 's/^CONFIG_CC_VERSION_TEXT=//p' "${objtree:-.}/include/config/auto.conf")."
		echo "fragbuf: if that is not $1, install it and pass CC=NAME; for clang, LLVM=1 or LLVM=-VERSION"
		exit 1
	fi
	required=$(field "$source" Required)
	if [ -n "$required" ]; then
		echo "fragbuf: ${KERNELRELEASE-}: $required"
		exit 1
	fi
done >&2

cmp -s "$work/header" "$header" || cp "$work/header" "$header"
fingerprint "$@" >"$work/key"
