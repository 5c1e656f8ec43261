# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Reads the table in the file $SUITES, for the host and for the guests.

# row_of SUITE: sets row_program and row_setups.
row_of()
{
	# shellcheck disable=SC2034 # for the caller
	while read -r row_suite row_program row_setups; do
		# shellcheck disable=SC2254 # it is a pattern
		case $1 in
		$row_suite) return 0 ;;
		esac
	done <"$SUITES"
	return 1
}

# runs_in SUITE SET-UP
runs_in()
{
	row_of "$1" || return
	case " $row_setups " in
	*" $2 "*) return 0 ;;
	esac
	return 1
}

# wanted PART/FILE.NAME: whether TEST has a pattern for that, or for any of its three pieces.
wanted()
{
	patterns="${TEST:-*} "
	while [ -n "$patterns" ]; do
		pattern=${patterns%% *} patterns=${patterns#* }
		# shellcheck disable=SC2254 # it is a pattern
		case $1 in
		$pattern | ${pattern}[./]* | */$pattern | */$pattern.* | *.$pattern) return 0 ;;
		esac
	done
	return 1
}
