#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Statistics and tracepoints.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

STATS=$DEBUGFS/fragbuf/stats
POOLS=$DEBUGFS/fragbuf/pools
TRACE=/sys/kernel/tracing/instances/fragbuf-test

readable_under_lockdown()
{
	same "$(stat -c %a $STATS $POOLS | tr '\n' ' ')" "444 444 "
}

# The case makes two pools of one name and an MR pool, and waits for the shrinker.
pools_are_shown()
{
	size=$((2 * $(page_size)))
	hits=$(field $STATS hits) failed=$(field $STATS failures) mrs=$(field $STATS mrs)
	echo 1 >$TRACE/events/fragbuf/enable

	run_case "core/stats.pools_are_shown $1" &
	eventually grep -q name=ready $POOLS
	cat $POOLS >"$TMP/pools"
	cat $STATS >"$TMP/stats"
	until grep -q 'name=on_show .* buffers=2' $POOLS || ! grep -q name=ready $POOLS; do
		echo 2 >/proc/sys/vm/drop_caches
	done
	wait $!

	same "$(grep -c "^name=on_show device=$1 " "$TMP/pools")" 2
	contains "$(cat "$TMP/pools")" "size=$size min=2 max=4 buffers=4 idle=4 temporary=0 \
bytes=$((4 * size)) mappings=4 frag_sizes=$size:4 hits=2 misses=3 waits=0 failures=1"
	contains "$(cat "$TMP/pools")" "name=test_MRs device=$1 kind=mrs max_len=100 count=3 mrs=3 \
idle=3 replaced=0 hits=1 misses=0 waits=0 failures=0 max=3"
	same $(($(field "$TMP/stats" hits) - hits)) 3
	same $(($(field "$TMP/stats" failures) - failed)) 1
	same $(($(field "$TMP/stats" mrs) - mrs)) 3
	contains "$(field "$TMP/stats" frag_sizes)" "$size:"

	for event in "alloc: .* size=$size frags=1" unmap: "to_device: .* len=10" to_cpu: \
		     "register: .* len=100" deregister: "pool_grow: pool=on_show count=1" \
		     "pool_fail: pool=on_show count=1 err=-11" "pool_shrink: pool=on_show count=2"; do
		has_line $TRACE/trace "fragbuf_$event"
	done
}

# grown KEY: by how much a counter has grown since the statistics were saved.
grown()
{
	echo $(($(field $STATS "$1") - $(field "$TMP/before" "$1")))
}

# The case has one I/O with a key, one that waits for two, and an MR that its driver keeps.
ios_are_shown()
{
	needs "QEMU's edu device" has_adapter
	cat $STATS >"$TMP/before"
	echo 1 >$TRACE/events/fragbuf/enable
	: >$TRACE/trace

	run_case "core/stats.ios_are_shown edu:mlx5" &
	eventually grep -q 'name=ready .* buffers=3 idle=3' $POOLS
	cat $POOLS >"$TMP/pools"
	held="$(grown ios) $(grown stuck_mrs)"
	while grep -q name=ready $POOLS; do
		echo 2 >/proc/sys/vm/drop_caches
	done
	wait $!

	same "$held" "2 1"
	same "$(grown ios) $(grown stuck_mrs)" "0 0"
	same "$(grown io_maps) $(grown io_bytes) $(grown io_aborts)" "2 768 1"
	# The I/O that waits has left the other MR in the pool.
	has_line "$TMP/pools" "kind=mrs max_len=$(page_size) .*mrs=2 idle=1 "

	for event in "map: io=.* len=512 count=2" "register: io=.* len=512 count=2" \
		     "abort: io=.* len=256 count=1" "finish: io=.* len=512 count=2"; do
		has_line $TRACE/trace "fragbuf_io_$event err=0"
	done
}

failures_of_ios_are_traced()
{
	needs "QEMU's edu device" has_adapter
	echo 1 >$TRACE/events/fragbuf/enable
	run_case "io/mrs.all_or_none edu:mlx5"
	run_case "io/states.driver_refuses_to_deregister edu:mlx5"
	has_line $TRACE/trace 'fragbuf_io_register: .* err=-11'
	has_line $TRACE/trace 'fragbuf_io_abort: .* err=-5'
}

waits_and_wraps_are_traced()
{
	waits=$(field $STATS waits)
	echo 1 >$TRACE/events/fragbuf/enable
	run_case "pool/buffers.waits_at_the_cap $1"
	run_case "buffer/wrap.source_is_read_only $1"
	same $(($(field $STATS waits) - waits)) 2
	has_line $TRACE/trace 'fragbuf_pool_wait: pool=unnamed count=1'
	has_line $TRACE/trace 'fragbuf_wrap: .* size=100'
}

stragglers_are_reported()
{
	run_case "pool/buffers.destroyed_with_buffers_out $1"
	contains "$(dmesg | tail)" 'fragbuf: pool straggler destroyed with 1 buffers out'
}

need_modules
device=$(wire_devices | head -n 1)
[ -n "$device" ] || skip_all "needs an RDMA device"
mkdir -p $TRACE 2>/dev/null || skip_all "needs tracefs"
begin
check readable_under_lockdown
check pools_are_shown "$device"
check ios_are_shown
check failures_of_ios_are_traced
check waits_and_wraps_are_traced "$device"
check stragglers_are_reported "$device"
rmdir $TRACE
finish
