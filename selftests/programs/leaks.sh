#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Runs last: unloads the modules, and asks the kernel itself what was left behind.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

modules_unload()
{
	rmmod fragbuf_cases fragbuf_test fragbuf
	# The RDMA core keeps buffers of its own mapped for as long as a device lives.
	if rxe_has_real_dma || has_model; then
		remove_first_device
	fi
}

no_pinned_page()
{
	echo 1 >/proc/sys/vm/stat_refresh
	same "$(field /proc/vmstat nr_foll_pin_released)" "$(field /proc/vmstat nr_foll_pin_acquired)"
}

no_bounce_slot()
{
	needs swiotlb=force bounces
	same "$(cat $DEBUGFS/swiotlb/io_tlb_used)" 0
}

no_mapping()
{
	needs CONFIG_DMA_API_DEBUG test -d $DEBUGFS/dma-api
	same "$(cat $DEBUGFS/dma-api/disabled) $(cat $DEBUGFS/dma-api/error_count)" "N 0"
	same "$(grep '^\(pci\|fragbuf_cases\) ' $DEBUGFS/dma-api/dump | head)" ""
}

# An object is reported once it is five seconds old and unchanged between two scans.
no_lost_memory()
{
	needs CONFIG_DEBUG_KMEMLEAK test -e $DEBUGFS/kmemleak
	echo scan >$DEBUGFS/kmemleak
	sleep 5
	echo scan >$DEBUGFS/kmemleak
	same "$(head -n 60 $DEBUGFS/kmemleak)" ""
}

lockdep_is_still_on()
{
	needs CONFIG_PROVE_LOCKING test -e /proc/lockdep_stats
	has_line /proc/lockdep_stats 'debug_locks: *1'
}

no_warning()
{
	# Out-of-tree (4096), unsigned (8192) and test (262144) modules are expected.
	same $(($(cat /proc/sys/kernel/tainted) & ~(4096 | 8192 | 262144))) 0
}

need_guest
need_modules
TEST=
begin
check nothing_is_held
check modules_unload
check no_pinned_page
check no_bounce_slot
check no_mapping
check no_lost_memory
check lockdep_is_still_on
check no_warning
finish
