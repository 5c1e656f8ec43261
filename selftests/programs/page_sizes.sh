#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The hook through which "make report" tries each MR page size.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

LARGE_PAGES=/sys/module/fragbuf/parameters/large_pages

# try_sizes SETTING: the sizes that gave the right bytes.
try_sizes()
{
	echo "$1" >$LARGE_PAGES
	echo rxe0 >$HOOKS/page_sizes || status=1
	echo auto >$LARGE_PAGES
	[ -z "${status-}" ]
	fails grep -v -e 'the right bytes' -e 'not tried' $HOOKS/page_sizes
	sed -n 's/ *the right bytes//p' $HOOKS/page_sizes | xargs >"$TMP/right"
}

# rxe's MRs hold 2 MiB, which no size above 256 KiB is needed for.
each_size_on_rxe()
{
	try_sizes auto
	same "$(cat "$TMP/right")" 4K
	try_sizes force
	same "$(cat "$TMP/right")" "4K 8K 16K 32K 64K 128K 256K"
	fails sh -c "echo none >$HOOKS/page_sizes"
	same "$(cat $HOOKS/page_sizes)" ""
}

need_modules
rxe_has_real_dma || skip_all "needs rxe with real DMA"
begin
check each_size_on_rxe
finish
