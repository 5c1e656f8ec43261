#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: test.sh PROGRAM...
# Runs them, and sends the host any coverage counts.

if grep -qw rxe_real_dma /proc/cmdline && [ ! -e /sys/module/rdma_rxe/parameters/rxe_max_mr_pages ]; then
	echo "# The guest has loaded the kernel's own rxe, which has no real DMA."
	exit 1
fi

/selftests/run_kselftest.sh "$@"
status=$?

if [ -d /sys/kernel/debug/gcov ]; then
	# These files claim to be empty, so tar cannot take them as they are.
	cp -r /sys/kernel/debug/gcov /tmp
	find /tmp/gcov -name '*.gcno' -exec rm {} +
	tar -C /tmp/gcov -cz . | base64 | sed 's/^/guest-tar: /'
fi
exit $status
