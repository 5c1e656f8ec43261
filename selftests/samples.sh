#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The minimal client, vendored copies of it, and the commands that the manual gives.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

# greets MODULE
greets()
{
	modprobe "$1"
	contains "$(dmesg | tail)" "$1 received \"hello\""
}

minimal_client()
{
	greets fragbuf_minimal
	rmmod fragbuf_minimal
}

# Each has a folder in debugfs and tracepoints of its own, beside fragbuf.ko's.
vendored_side_by_side()
{
	for module in vendored_a vendored_b; do
		greets $module
		same "$(field $DEBUGFS/fragbuf_$module/stats misses)" 2
		[ -d /sys/kernel/tracing/events/fragbuf_$module/fragbuf_alloc ]
		[ ! -e /sys/module/fragbuf/holders/$module ]
	done
	rmmod vendored_a vendored_b
}

# manual_example NAME
manual_example()
{
	sh -e "$HERE/examples/$1"
}

need_guest
need_modules
begin
check minimal_client
! modinfo vendored_a 2>/dev/null | grep -q . || check vendored_side_by_side
for example in "$HERE"/examples/*; do
	[ ! -e "$example" ] || check manual_example "${example##*/}"
done
finish
