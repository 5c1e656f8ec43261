#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The suites of in-kernel cases that need nothing done to the machine.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_modules
begin
run_own_suites
finish
