#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The in-kernel cases that are safe on any machine.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_modules
begin
run_suites geometry copy handover mr dma context pool mr_pool view arena shape parser flight examples
finish
