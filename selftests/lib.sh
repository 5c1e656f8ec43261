# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the test programs share. Each prints KTAP, and exits with 0, 1, or 4 to skip.
#
# TEST=PATTERN...   run only these parts, suites or tests
# GUEST_SETUP=NAME  run the suites of this set-up; "direct" by default
# DEVICES=PATTERN   run in-kernel cases only on these devices
# ALL_PROFILES=0    of the test adapter's profiles, only two and those that a case names
# SEED, CALLS       for the random cases
# SELFTESTS=DIR     where this file is, for a script in another folder
# FRAGBUF_GUEST=1   allows tests that wreck the machine

KSFT_SKIP=4
DEBUGFS=/sys/kernel/debug
# shellcheck disable=SC2034 # for the programs
HOOKS=$DEBUGFS/fragbuf_test
CASES=$DEBUGFS/fragbuf_cases
MODEL=$DEBUGFS/mlx5_model
HERE=${SELFTESTS:-$(cd "$(dirname "$0")" && pwd)}
TMP=$(mktemp -d)
trap 'rm -rf "$TMP"' EXIT
# shellcheck source=selftests/ktap.sh
. "$HERE/ktap.sh"
SUITES=$HERE/suites
# shellcheck source=selftests/table.sh
. "$HERE/table.sh"

skip_all()
{
	ktap_skip_all "$*"
	exit $KSFT_SKIP
}

need_guest()
{
	[ "${FRAGBUF_GUEST-}" = 1 ] || skip_all "only for a throw-away machine (FRAGBUF_GUEST=1)"
}

need_modules()
{
	[ "$(id -u)" = 0 ] || skip_all "needs root"
	[ -d $CASES ] || skip_all "needs debugfs mounted, and fragbuf_test and fragbuf_cases loaded"
	read -r _ <$CASES/cases || skip_all "needs an RDMA device"
	echo "${SEED:-1}" >$CASES/seed
	echo "${CALLS:-100000}" >$CASES/calls
	echo "${ALL_PROFILES:-1}" >$CASES/all_profiles
}

begin()
{
	ktap_begin "${0##*/}"
	SUITE=$(awk -v program="${0##*/}" '$2 == program { print $1; exit }' "$SUITES")
	SUITE=${SUITE:-$(basename "$0" .sh)}
	start_clock
}

finish()
{
	ktap_end
}

start_clock()
{
	read -r started _ </proc/uptime
}

# report STATUS NAME LOG
report()
{
	read -r now _ </proc/uptime
	took=$((${now%.*} - ${started%.*}))
	[ $took -lt 3 ] || echo "$2 took $took s" | ktap_comment
	if [ "$1" = 0 ]; then
		ktap_pass "$2"
	elif { read -r only_line && ! read -r _; } <"$3" &&
	     [ "${only_line#left out: }" != "$only_line" ]; then
		ktap_skip "$2" "${only_line#left out: }"
	else
		ktap_comment <"$3"
		ktap_fail "$2"
	fi
}

# check NAME [ARGUMENT...]: the function NAME is a test, which its first failing command ends.
check()
{
	wanted "$SUITE.$1" || return 0
	start_clock
	(set -e; "$@") >"$TMP/log" 2>&1
	report $? "$SUITE.$*" "$TMP/log"
}

# needs WHAT COMMAND...: first in a test. Unless the command succeeds, the test is left out.
needs()
{
	what=$1
	shift
	"$@" >/dev/null 2>&1 && return
	echo "left out: needs $what"
	exit $KSFT_SKIP
}

fail()
{
	echo "$*" >&2
	return 1
}

# same GOT WANTED
same()
{
	[ "$1" = "$2" ] || fail "got '$1', not '$2'"
}

# contains TEXT PART
contains()
{
	case $1 in
	*"$2"*) ;;
	*) fail "'$1' lacks '$2'" ;;
	esac
}

# has_line FILE PATTERN
has_line()
{
	grep -Eq "$2" "$1" || fail "$1 has no line like '$2': $(tail -n 40 "$1")"
}

# fails COMMAND...
fails()
{
	if "$@"; then
		fail "this should have failed: $*"
	fi
}

# eventually COMMAND...: within a minute.
eventually()
{
	tries=600
	until "$@"; do
		tries=$((tries - 1))
		[ $tries -gt 0 ] || fail "timed out: $*" || return
		sleep 0.1
	done
}

nothing_is_held()
{
	for counter in buffers bytes mappings mrs pinned_pages ios stuck_mrs regions; do
		same "$counter $(field "$DEBUGFS/fragbuf/stats" $counter)" "$counter 0"
	done
}

# field FILE KEY: from lines of "KEY VALUE".
field()
{
	sed -n "s/^$2 //p" "$1"
}

# run_case "SUITE.NAME DEVICE": one in-kernel case.
run_case()
{
	echo "$1" >$CASES/run || { cat $CASES/log; return 1; }
}

# run_suites SUITE[.NAME]...: each of those in-kernel cases, on each device that it is for.
run_suites()
{
	cat $CASES/cases $CASES/left_out >"$TMP/cases"
	for suite; do
		grep "^${suite}[. ]" "$TMP/cases" >"$TMP/suite"
		while read -r name device reason; do
			# shellcheck disable=SC2254 # it is a pattern
			case $device in
			${DEVICES:-*}) wanted "$name" || continue ;;
			*) continue ;;
			esac
			if [ -n "$reason" ]; then
				ktap_skip "$name $device" "$reason"
				continue
			fi
			start_clock
			run_case "$name $device" >"$TMP/log" 2>/dev/null
			report $? "$name $device" "$TMP/log"
		done <"$TMP/suite"
	done
}

# The suites of in-kernel cases that the table gives to this program, in this set-up.
run_own_suites()
{
	set --
	# shellcheck disable=SC2013 # one word a line
	for suite in $(cut -d . -f 1 $CASES/cases $CASES/left_out | sort -u); do
		if runs_in "$suite" "${GUEST_SETUP:-direct}" && [ "$row_program" = "${0##*/}" ]; then
			set -- "$@" "$suite"
		fi
	done
	run_suites "$@"
}

# The RDMA devices that can make a connection.
wire_devices()
{
	sed -n 's|^buffer/handover.qp_in_error ||p' $CASES/cases
}

page_size()
{
	"$HERE/user_io" --page-size
}

has_adapter()
{
	grep -q ' edu:' $CASES/cases
}

# Whether rxe0 maps and syncs through the DMA API, as an adapter does.
rxe_has_real_dma()
{
	grep -qw rxe_real_dma /proc/cmdline
}

# Whether mlx5_0 is the real driver on the model, whose files are then in MODEL.
has_model()
{
	[ -d $MODEL ]
}

# The device of the guest's first link, 192.0.2.1.
first_device()
{
	if has_model; then echo mlx5_0; else echo rxe0; fi
}

# Returns once all its users have let go.
remove_first_device()
{
	if has_model; then echo 0 >$MODEL/plugged; else rdma link delete rxe0; fi
}

add_first_device()
{
	if has_model; then echo 1 >$MODEL/plugged; else rdma link add rxe0 type rxe netdev d0; fi
}

bounces()
{
	grep -q 'swiotlb=.*force' /proc/cmdline
}

# fragment_memory 1|0. Reclaim must find nothing to make a large block from.
fragment_memory()
{
	for _ in 1 2 3; do
		echo 3 >/proc/sys/vm/drop_caches
		echo 1 >/proc/sys/vm/compact_memory
		echo "$1" >$CASES/fragment_memory
	done
}
