#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: soak.sh SECONDS TROUBLE PROGRAM:TEST...
# Runs those suites or tests in a random order, each time with a new seed, until one fails or the
# kernel's console has a match of the expression TROUBLE.

end=$(($(date +%s) + $1)) trouble=$2
shift 2
# Trouble has to end the guest in the round whose seed has caused it.
echo 1 >/proc/sys/kernel/panic_on_warn

while :; do
	for suite in $(shuf -e "$@"); do
		[ "$(date +%s)" -lt $end ] || break 2
		seed=$(($(od -A n -N 4 -t u4 /dev/urandom)))
		echo "# round: ${suite#*:} $seed"
		/selftests/run_kselftest.sh "$suite:$seed" || exit
		# Not all trouble is a warning: a sleep in an atomic context causes no panic.
		! dmesg -r | grep -E "^<[0-4]>.*($trouble)" || exit
	done
done
echo "# round: over"
exec /in-guest/test.sh leaks.sh
