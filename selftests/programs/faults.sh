#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Every failure point of every call, through the kernel's fault injection.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

# tune FOLDER FILE=VALUE...
tune()
{
	folder=$DEBUGFS/$1
	shift
	for setting; do
		echo "${setting#*=}" >"$folder/${setting%=*}"
	done
}

# The recipe in docs/observing.md, for each of fragbuf's own points that the hooks reach.
users_can_inject()
{
	echo write >$HOOKS/path
	tune "fragbuf/$1" probability=100 times=-1
	fails dd if=/dev/zero of=$HOOKS/data bs=100 count=1 || status=1
	tune "fragbuf/$1" probability=0
	[ -z "${status-}" ]
	contains "$(cat $HOOKS/error)" "$2"
	dd if=/dev/zero of=$HOOKS/data bs=100 count=1
}

gets_can_fail()
{
	tune fragbuf/fail_get task-filter=1 probability=100 times=-1
	run_case "core/faults.gets_can_fail edu:mlx5" || status=1
	tune fragbuf/fail_get probability=0
	[ -z "${status-}" ]
}

# The case leaves empty xarray nodes, which the unloading must free. leaks.sh looks for them.
unload_after_a_failed_queue()
{
	echo 1 >/sys/kernel/slab/radix_tree_node/failslab
	tune failslab probability=100
	run_case "chan/faults.queue_id_lacks_a_node edu:mlx5" || status=1
	tune failslab probability=0
	echo 0 >/sys/kernel/slab/radix_tree_node/failslab
	rmmod fragbuf_cases fragbuf_test fragbuf
	modprobe -a fragbuf_test fragbuf_cases
	[ -z "${status-}" ]
}

need_guest
need_modules
[ -d $DEBUGFS/failslab ] || skip_all "needs CONFIG_FAILSLAB; see make test-debug"

# One failure in its radix tree would switch DMA debugging off for good.
for cache in /sys/kernel/slab/*; do
	[ "${cache##*/}" = radix_tree_node ] || echo 1 >"$cache/failslab"
done
tune failslab verbose=0 ignore-gfp-wait=0 cache-filter=1 task-filter=1 probability=100 times=-1
tune fail_page_alloc verbose=0 ignore-gfp-wait=0 ignore-gfp-highmem=0 min-order=0 \
	task-filter=1 probability=100 times=-1
tune fail_usercopy verbose=0

begin
run_suites core/faults
! runs_in chan/faults "${GUEST_SETUP:-direct}" || run_suites chan/faults
tune failslab probability=0
tune fail_page_alloc probability=0
check users_can_inject fail_alloc "cannot allocate"
check users_can_inject fail_mr "error -12"
check users_can_inject fail_map "cannot allocate"
check gets_can_fail
! runs_in chan/faults "${GUEST_SETUP:-direct}" || check unload_after_a_failed_queue
finish
