#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A region whose process forks, or exits.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

forks_under_a_region()
{
	run_case "map/process.pin $1"
	{
		eventually test -e "$TMP/written"
		run_case "map/process.in_the_child $1"
	} &
	run_case "map/process.in_the_parent $1" || status=1
	touch "$TMP/written"
	wait $! || status=1
	run_case "map/process.unpin $1"
	[ -z "${status-}" ]
	nothing_is_held
}

exits_under_a_region()
{
	(run_case "map/process.pin $1")
	same "$(field $DEBUGFS/fragbuf/stats pinned_pages)" 4
	run_case "map/process.after_its_exit $1" || status=1
	run_case "map/process.unpin $1"
	[ -z "${status-}" ]
	nothing_is_held
}

need_modules
device=$(wire_devices | head -n 1)
[ -n "$device" ] || skip_all "needs an RDMA device"
begin
check forks_under_a_region "$device"
check exits_under_a_region "$device"
finish
