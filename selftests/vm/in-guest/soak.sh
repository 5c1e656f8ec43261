#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: soak.sh SECONDS PROGRAM:SUITE...
# Runs those suites in a random order, each time with a new seed, until one fails.

end=$(($(date +%s) + $1))
shift
# A warning has to end the guest in the round whose seed has caused it.
echo 1 >/proc/sys/kernel/panic_on_warn

while :; do
	for suite in $(shuf -e "$@"); do
		[ "$(date +%s)" -lt $end ] || break 2
		seed=$(($(od -A n -N 4 -t u4 /dev/urandom)))
		echo "# round: ${suite#*:} $seed"
		/selftests/run_kselftest.sh "$suite:$seed" || exit
	done
done
echo "# round: over"
exec /in-guest/test.sh leaks.sh
