#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The suites of in-kernel cases that need nothing done to the machine.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_modules
begin
set --
# shellcheck disable=SC2013 # one word a line
for suite in $(cut -d . -f 1 $CASES/cases $CASES/left_out | sort -u); do
	! runs_in "$suite" "${GUEST_SETUP:-direct}" || [ "$row_program" != cases.sh ] || set -- "$@" "$suite"
done
run_suites "$@"
finish
