#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: run_kselftest.sh [PROGRAM...]
# Runs the test programs, by default those in kselftest-list.txt, and prints KTAP.
# Exits with 1 if any failed, and with 4 if all were skipped.

cd "$(dirname "$0")" || exit
# shellcheck disable=SC2046 # one name a line
[ $# -gt 0 ] || set -- $(sed 's/^fragbuf://' kselftest-list.txt)
limit=$(sed -n 's/^timeout=//p' settings)
status_file=$(mktemp)
count=0 result=4

echo "KTAP version 1"
echo "1..$#"
for program; do
	count=$((count + 1))
	{ timeout "$limit" "./$program" 2>&1; echo $? >"$status_file"; } |
		while IFS= read -r line; do
			printf '  %s\n' "$line"
		done
	read -r status <"$status_file"
	case $status in
	0) echo "ok $count $program"; [ $result = 1 ] || result=0 ;;
	4) echo "ok $count $program # SKIP" ;;
	*) echo "not ok $count $program # exit=$status"; result=1 ;;
	esac
done
rm -f "$status_file"
exit $result
