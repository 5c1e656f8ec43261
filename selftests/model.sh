#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Random calls against a model. A failure prints the SEED that replays it.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_modules
begin
run_suites model
finish
