#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The minimal client, and the commands that the manual gives.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

minimal_client()
{
	modprobe fragbuf_minimal
	contains "$(dmesg | tail)" "$(first_device): fragbuf_minimal received \"hello\""
	rmmod fragbuf_minimal
}

# manual_example NAME
manual_example()
{
	needs "rxe0, which the manual names" test -e /sys/class/infiniband/rxe0
	sh -e "$HERE/examples/$1"
}

need_guest
need_modules
begin
check minimal_client
for example in "$HERE"/examples/*; do
	[ ! -f "$example" ] || check manual_example "${example##*/}"
done
finish
