# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the test programs share. Each prints KTAP, and exits with 0, 1, or 4 to skip.
#
# TEST=PATTERN      run only "suite.name"s that match, or one suite
# DEVICES=PATTERN   run in-kernel cases only on these devices
# SEED, CALLS       for the random cases
# FRAGBUF_GUEST=1   allows tests that wreck the machine

KSFT_SKIP=4
DEBUGFS=/sys/kernel/debug
HOOKS=$DEBUGFS/fragbuf_test
# shellcheck disable=SC2034 # for the programs
HERE=$(cd "$(dirname "$0")" && pwd)
TMP=$(mktemp -d)
trap 'rm -rf "$TMP"' EXIT
count=0 failures=0

skip_all()
{
	echo "KTAP version 1"
	echo "1..0 # SKIP $*"
	exit $KSFT_SKIP
}

need_guest()
{
	[ "${FRAGBUF_GUEST-}" = 1 ] || skip_all "only for a throw-away machine (FRAGBUF_GUEST=1)"
}

need_modules()
{
	[ "$(id -u)" = 0 ] || skip_all "needs root"
	[ -d $HOOKS ] || skip_all "needs debugfs mounted and fragbuf_test loaded"
	read -r _ <$HOOKS/cases || skip_all "needs an RDMA device"
	echo "${SEED:-0}" >$HOOKS/seed
	echo "${CALLS:-100000}" >$HOOKS/calls
}

begin()
{
	echo "KTAP version 1"
	echo "# Subtest: ${0##*/}"
}

finish()
{
	echo "1..$count"
	[ $failures = 0 ]
}

wanted()
{
	# shellcheck disable=SC2254 # it is a pattern
	case $1 in
	${TEST:-*} | ${TEST:-*}.*) return 0 ;;
	esac
	return 1
}

# report STATUS NAME LOG
report()
{
	count=$((count + 1))
	if [ "$1" = 0 ]; then
		echo "ok $count $2"
	else
		sed 's/^/# /' "$3"
		echo "not ok $count $2"
		failures=$((failures + 1))
	fi
}

# check NAME [ARGUMENT...]: the function NAME is a test, which its first failing command ends.
check()
{
	suite=${0##*/}
	wanted "${suite%.sh}.$1" || return 0
	(set -e; "$@") >"$TMP/log" 2>&1
	report $? "${suite%.sh}.$*" "$TMP/log"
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
	for counter in buffers bytes mappings mrs pinned_pages; do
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
	echo "$1" >$HOOKS/run || { cat $HOOKS/log; return 1; }
}

# run_suites PATTERN...: each in-kernel case that matches, on each device that it is for.
run_suites()
{
	cat $HOOKS/cases >"$TMP/cases"
	for pattern; do
		while read -r name device; do
			# shellcheck disable=SC2254 # they are patterns
			case "$name $device" in
			$pattern.*\ ${DEVICES:-*} | $pattern\ ${DEVICES:-*}) wanted "$name" || continue ;;
			*) continue ;;
			esac
			run_case "$name $device" >"$TMP/log" 2>/dev/null
			report $? "$name $device" "$TMP/log"
		done <"$TMP/cases"
	done
}

# The RDMA devices that can make a connection.
wire_devices()
{
	sed -n 's/^flight.qp_in_error //p' $HOOKS/cases
}

page_size()
{
	"$HERE/user_io" --page-size
}

has_adapter()
{
	grep -q ' edu:' $HOOKS/cases
}

# fragment_memory 1|0. Reclaim must find nothing to make a large block from.
fragment_memory()
{
	for _ in 1 2 3; do
		echo 3 >/proc/sys/vm/drop_caches
		echo 1 >/proc/sys/vm/compact_memory
		echo "$1" >$HOOKS/fragment_memory
	done
}
