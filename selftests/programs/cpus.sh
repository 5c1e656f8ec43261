#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The pools, under CPU hot-plug, the shrinker and device removal.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

CPUS=/sys/devices/system/cpu

all_online()
{
	for online in "$CPUS"/cpu[1-9]*/online; do
		echo 1 >"$online"
	done
}

everything_at_once()
{
	touch "$TMP/running"
	while [ -e "$TMP/running" ]; do
		for online in "$CPUS"/cpu[1-9]*/online; do
			echo 0 >"$online"
			sleep 0.1
			echo 1 >"$online"
			echo x >>"$TMP/plugged"
		done
	done &
	while [ -e "$TMP/running" ]; do
		echo 2 >/proc/sys/vm/drop_caches
		cat $DEBUGFS/fragbuf/pools >/dev/null
		sleep 0.1
	done &
	run_case "pool/cpus.everything_at_once edu:mlx5" || status=1
	rm "$TMP/running"
	wait
	[ -z "${status-}" ]
	[ -s "$TMP/plugged" ] || fail "no CPU went offline meanwhile"
}

idle_on_an_offline_cpu()
{
	run_case "pool/cpus.idle_on_an_offline_cpu edu:mlx5" &
	eventually grep -q 'name=parked .* idle=3' $DEBUGFS/fragbuf/pools
	echo 0 >"$CPUS/cpu$(sed 's/.*[-,]//' $CPUS/online)/online"
	wait $!
}

need_guest
need_modules
has_adapter || skip_all "needs QEMU's edu device"
[ -e $CPUS/cpu1/online ] || skip_all "needs a CPU that can be taken offline"
begin
check everything_at_once
check idle_on_an_offline_cpu
all_online
finish
