#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Pools on a machine that has no free page left.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_guest
need_modules
begin
run_suites starved
finish
