#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Two clients with their own copies of fragbuf, beside fragbuf.ko and a client of that.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh

for module in fragbuf_minimal myfs_a myfs_b; do
	modprobe $module
	contains "$(dmesg)" "$module received \"hello\""
done
for module in myfs_a myfs_b; do
	# Each copy has counted its own client's fragments, and no other's.
	contains "$(field $DEBUGFS/fragbuf_$module/stats frag_sizes)" :
	same "$(field $DEBUGFS/fragbuf_$module/stats frag_sizes)" "$(field $DEBUGFS/fragbuf/stats frag_sizes)"
	[ -d /sys/kernel/tracing/events/fragbuf_$module/fragbuf_alloc ]
	[ ! -e /sys/module/fragbuf/holders/$module ]
done
rmmod myfs_a myfs_b fragbuf_minimal
[ ! -e $DEBUGFS/fragbuf_myfs_a ]
