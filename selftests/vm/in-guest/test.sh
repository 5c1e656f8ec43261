#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: test.sh PROGRAM...
# Runs them, and sends the host any coverage counts.

/selftests/run_kselftest.sh "$@"
status=$?

if [ -d /sys/kernel/debug/gcov ]; then
	cd /sys/kernel/debug/gcov || exit
	mkdir /tmp/gcov
	# These files claim to be empty, so tar cannot take them as they are.
	find . -name '*.gcda' | while read -r file; do
		cat "$file" >"/tmp/gcov/${file##*/}"
	done
	tar -C /tmp/gcov -cz . | base64 | sed 's/^/guest-tar: /'
fi
exit $status
