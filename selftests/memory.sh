#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The largest buffer, and fragmented memory.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_guest
need_modules
begin
run_suites scale.one_gibibyte
if wanted scale.fragmented_memory; then
	fragment_memory 1
	run_suites scale.fragmented_memory
	fragment_memory 0
fi
finish
