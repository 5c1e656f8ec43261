#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The first process of User-Mode Linux: runs the benchmark on the test adapter.

/bin/busybox --install -s /usr/bin
export PATH=/usr/bin
mkdir -p /proc /sys
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t debugfs debugfs /sys/kernel/debug

# shellcheck source=/dev/null
. /settings
insmod /bench/fragbuf.ko && insmod /bench/fragbuf_adapter.ko &&
	/bench/run.sh edu0 >/results &&
	rmmod fragbuf_adapter fragbuf && printf '\n== begin\n%s\n== end\n' "$(cat /results)"
# The console drops what it has not written by the end.
sleep 1
poweroff -f
