#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What fragbuf puts into the kernel's log, and what it keeps out.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

# log_of "SUITE.NAME DEVICE": runs the case, and leaves what the kernel said in $TMP/said.
log_of()
{
	dmesg -c >/dev/null
	run_case "$1"
	dmesg >"$TMP/said"
}

# The messages are limited by rate, so nothing else may have used up their allowance.
full_bounce_pool_is_silent()
{
	needs "DMA through swiotlb" grep -q '^buffer/dma.bounce_pool_full ' $CASES/cases
	log_of "buffer/dma.bounce_pool_full edu:mlx5"
	same "$(grep -e 'swiotlb' -e 'DMA' "$TMP/said")" ""
}

long_wait_is_logged_once()
{
	log_of "core/log.long_wait_is_logged_once edu:mlx5"
	same "$(grep -c 'fragbuf: pool long_wait: .* has waited' "$TMP/said")" 1
	same "$(grep -c 'fragbuf: pool test_MRs: .* has waited' "$TMP/said")" 1
}

refusal_is_logged()
{
	log_of "mr/drivers.dead_device_unpins edu:e810"
	has_line "$TMP/said" 'fragbuf: cannot deregister key 0x[0-9a-f]* \(error -16\)'
}

need_guest
need_modules
has_adapter || skip_all "needs QEMU's edu device"
begin
check full_bounce_pool_is_silent
check long_wait_is_logged_once
check refusal_is_logged
finish
