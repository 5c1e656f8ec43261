#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: run_kselftest.sh [PROGRAM[:TEST:SEED]...]
# Runs the test programs, by default those in kselftest-list.txt, and prints KTAP.
# Exits with 1 if any failed, and with 4 if all were skipped.

cd "$(dirname "$0")" || exit
# shellcheck disable=SC2046 # one name a line
[ $# -gt 0 ] || set -- $(sed 's/^fragbuf://' kselftest-list.txt)
limit=$(sed -n 's/^timeout=//p' settings)
status_file=$(mktemp)
# shellcheck source=selftests/ktap.sh
. ./ktap.sh

ktap_begin
for program; do
	start=$(date +%s)
	echo "$program" | {
		IFS=: read -r file test seed
		TEST=${test:-${TEST-}} SEED=${seed:-${SEED-}} timeout "$limit" "./$file" 2>&1 </dev/null
		echo $? >"$status_file"
	} | ktap_nest
	echo "$program took $(($(date +%s) - start)) s" | ktap_comment
	read -r status <"$status_file"
	case $status in
	0) ktap_pass "$program" ;;
	4) ktap_skip "$program" ;;
	*) ktap_fail "$program # exit=$status" ;;
	esac
done
rm -f "$status_file"
ktap_end || exit 1
[ $ktap_skipped -lt $ktap_count ] || exit 4
