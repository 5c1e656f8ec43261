#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The 9P sample on Soft-RoCE with real DMA, where a missing sync or mapping spoils the data.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/9p/9p-lib.sh
. "$HERE/9p-lib.sh"

M=/mnt/9p

# The writes are copied, wrapped from user memory, and wrapped from the page cache.
by_sge_lists()
{
	serve
	mount_9p fragbuf $M
	write_and_read $M 15001
	write_and_read $M 50001
	mount_9p fragbuf ${M}-cached $CACHED
	write_and_read ${M}-cached 1M
	unmount_cleanly
}

by_registrations()
{
	serve
	force_registration
	echo 2 >"$PARAMETERS/max_sge"
	mount_9p fragbuf $M
	write_and_read $M 15001
	write_and_read $M 50001
	same "$(grep -c '^name=9p-mrs-[rt]x .* replaced=0 hits=[1-9]' "$POOLS")" 2
	unmount_cleanly
}

# A bounce buffer is small and serves every device, so no more than 4 MiB stay mapped in it.
idle_buffers_have_a_cap()
{
	needs swiotlb bounces
	serve
	burst_of_six
	has_line "$POOLS" '^name=9p-rx .* buffers=[0-4] '
	write_and_read $M 1M
	unmount_cleanly
}

# limit_mrs PAGES: makes rxe0 anew, with MRs of that length; -1 for its own.
limit_mrs()
{
	rdma link delete rxe0
	echo "$1" >/sys/module/rdma_rxe/parameters/rxe_max_mr_pages
	rdma link add rxe0 type rxe netdev d0
}

# short_mrs PAGES MSIZE: the core's default msize is lowered to what the device can always post.
short_mrs()
{
	needs "swiotlb, as once is enough" bounces
	limit_mrs "$1"
	serve
	trap 'clean_up; limit_mrs -1' EXIT
	mount_9p fragbuf $M msize=131096
	has_line /proc/mounts " 9p .*msize=$2,"
	write_and_read $M 1M
	unmount_cleanly
	limit_mrs -1
}

need_guest
need_modules
rxe_has_real_dma || skip_all "needs Soft-RoCE with real DMA"
need_9p
begin
check by_sge_lists
check by_registrations
check idle_buffers_have_a_cap
check short_mrs 32 131072
check short_mrs 0 65536
TEST='' check unloads
finish
