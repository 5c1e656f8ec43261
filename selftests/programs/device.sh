#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Devices that are deleted under load, and modules that come and go.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

link_deleted_under_load()
{
	netdev=$(rdma link show "$1/1" | sed 's/.* netdev \([^ ]*\).*/\1/')
	echo "$1" >$HOOKS/device
	run_case "core/device.link_deleted_under_load $1" &
	case_pid=$!
	dd if=/dev/zero of=$HOOKS/data bs=64K 2>/dev/null &
	eventually grep -q 'name=until-deleted .* hits=[0-9][0-9]' $DEBUGFS/fragbuf/pools
	eventually grep -q '^messages [1-9]' $HOOKS/geometry

	rdma link delete "$1"
	wait $case_pid
	fails wait $!
	nothing_is_held

	rdma link add "$1" type "${1%%[0-9]*}" netdev "$netdev"
	eventually grep -q ACTIVE "/sys/class/infiniband/$1/ports/1/state"
	echo again >$HOOKS/data
	same "$(cat $HOOKS/data)" again
}

# Each client is removed and added again, and the device never ends.
moved_to_another_namespace()
{
	needs "QEMU's edu device" has_adapter
	needs "network namespaces" test -e /proc/self/ns/net
	users=$(cat /sys/module/fragbuf/refcnt)
	rdma system set netns exclusive
	echo mlx5 >$CASES/adapter
	mkdir -p /run/netns
	touch /run/netns/other
	unshare -n mount --bind /proc/self/ns/net /run/netns/other

	rdma dev set edu0 netns other
	now=$(cat /sys/module/fragbuf/refcnt)
	echo none >$CASES/adapter
	umount /run/netns/other
	eventually rdma system set netns shared
	same "$now" "$users"
}

hundred_loads()
{
	modules=/lib/modules/$(uname -r)/extra
	rounds=100
	# Under the sanitizers a round takes two seconds.
	[ ! -e $DEBUGFS/kmemleak ] || rounds=10
	for round in $(seq $rounds); do
		[ $((round % 10)) != 1 ] || rmmod fragbuf_cases
		rmmod fragbuf_test fragbuf
		fails test -e $DEBUGFS/fragbuf
		insmod "$modules/fragbuf.ko"
		insmod "$modules/fragbuf_test.ko"
		[ $((round % 10)) = 0 ] || continue
		insmod "$modules/fragbuf_cases.ko"
		run_case "buffer/context.hard_interrupt $1"
	done
}

need_guest
need_modules
devices=$(wire_devices)
[ -n "$devices" ] || skip_all "needs Soft-RoCE or siw"
begin
for device in $devices; do
	check link_deleted_under_load "$device"
done
check moved_to_another_namespace
check hundred_loads "${devices%%[[:space:]]*}"
finish
