# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The tests that run on the host.

# check FUNCTION [ARGUMENT...]: a test, which its first failing command ends.
check()
{
	local log=$OUT/logs/check-$1.log start=$SECONDS status

	[[ " ${TEST:-$1} " == *" $1 "* ]] || return 0
	((ktap_count)) || ktap_begin
	set +e
	(set -e; "$@") >"$log" 2>&1 </dev/null
	status=$?
	set -e
	if ((status == 0)); then
		ktap_pass "$* # $((SECONDS - start)) s"
	else
		tail -n "${LOG_LINES:-60}" "$log" | ktap_comment
		ktap_fail "$*"
	fi
}

finish_checks()
{
	ktap_end || true
	echo "$((ktap_count - ktap_failed)) passed, $ktap_failed failed"
	((ktap_count && !ktap_failed))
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
