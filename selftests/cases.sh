#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The in-kernel cases that are safe on any machine.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_modules
begin
set --
# shellcheck disable=SC2013 # one word a line
for suite in $(cut -d . -f 1 $HOOKS/cases $HOOKS/left_out | sort -u); do
	# The other suites are run by programs of their own.
	case $suite in
	driven | scale) ;;
	*) [ -e "$HERE/$suite.sh" ] || set -- "$@" "$suite" ;;
	esac
done
run_suites "$@"
finish
