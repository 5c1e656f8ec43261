#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The largest buffer, and fragmented memory.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_guest
need_modules
begin
run_suites core/memory.one_gibibyte
if wanted core/memory.fragmented_memory; then
	fragment_memory 1
	run_suites core/memory.fragmented_memory
	fragment_memory 0
fi
finish
