# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# KTAP for the tests that run on the host.

PASSED=0 FAILED=0

# check FUNCTION [ARGUMENT...]: a test, which its first failing command ends.
check()
{
	local log=$OUT/logs/check-$1.log status

	[[ ${TEST:-$1} == "$1" ]] || return 0
	((PASSED + FAILED)) || echo "KTAP version 1"
	set +e
	(set -e; "$@") >"$log" 2>&1 </dev/null
	status=$?
	set -e
	if ((status == 0)); then
		echo "ok $((++PASSED + FAILED)) $*"
	else
		tail -n "${LOG_LINES:-60}" "$log" | sed 's/^/# /'
		echo "not ok $((PASSED + ++FAILED)) $*"
	fi
}

finish_checks()
{
	echo "1..$((PASSED + FAILED))"
	echo "# $PASSED passed, $FAILED failed"
	((PASSED && !FAILED))
}

# says TEXT COMMAND...: it succeeds, and prints that.
says()
{
	local output

	output=$("${@:2}" 2>&1) || { echo "$output"; return 1; }
	grep -qF -- "$1" <<<"$output" || { echo "$output"; die "expected: $1"; }
}

# refuses TEXT COMMAND...: it fails, and prints that.
refuses()
{
	local output

	! output=$("${@:2}" 2>&1) || { echo "$output"; die "this should have failed: ${*:2}"; }
	grep -qF -- "$1" <<<"$output" || { echo "$output"; die "expected: $1"; }
}

version()
{
	sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' "$TOP/dkms.conf"
}
