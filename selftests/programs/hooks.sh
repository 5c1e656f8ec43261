#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The debugfs hooks, as a person uses them.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

# choose SIZE FRAG-SIZE PATH
choose()
{
	echo "$1" >$HOOKS/size
	echo "$2" >$HOOKS/frag_size
	echo "$3" >$HOOKS/path
}

# round_trip BYTES
round_trip()
{
	head -c "$1" "$TMP/random" >"$TMP/in"
	dd if="$TMP/in" of=$HOOKS/data bs=4M || { cat $HOOKS/error; return 1; }
	cmp $HOOKS/data "$TMP/in"
}

each_path()
{
	page=$(page_size)
	echo "$1" >$HOOKS/device
	for path in send read write; do
		choose $((2 * page + 1000)) "$page" $path
		round_trip 0
		round_trip 1
		round_trip $((5 * page))
		same "$(field $HOOKS/geometry messages)" 3
		same "$(field $HOOKS/geometry source_frags)" 3
	done
	same "$(field $HOOKS/geometry source_sges)" 3
}

# An I/O stands in for one of the buffers, so that end has neither fragments nor SGEs.
through_an_io()
{
	page=$(page_size)
	echo "$1" >$HOOKS/device
	for ends in 'io-read source sink' 'io-write sink source'; do
		# shellcheck disable=SC2086 # three words
		set -- $ends
		choose $((2 * page + 1000)) "$page" "$1"
		round_trip 1
		round_trip $((5 * page))
		same "$(field $HOOKS/geometry messages)" 3
		same "$(field $HOOKS/geometry "$2_frags") $(field $HOOKS/geometry "$2_sges")" "0 0"
		same "$(field $HOOKS/geometry "$3_frags")" 3
		[ "$(field $HOOKS/geometry registrations)" -ge 3 ]
		same "$(field $DEBUGFS/fragbuf/stats ios)" 0
	done
}

# One write() is one region, and each of its messages an I/O with a key of its own.
through_a_region()
{
	page=$(page_size)
	echo "$1" >$HOOKS/device
	for path in region-read region-write; do
		choose $((2 * page + 1000)) "$page" $path
		round_trip 1
		maps=$(field $DEBUGFS/fragbuf/stats region_maps)
		round_trip $((5 * page))
		same "$(field $HOOKS/geometry regions) $(field $HOOKS/geometry messages)" "1 3"
		same $(($(field $DEBUGFS/fragbuf/stats region_maps) - maps)) 3
		[ "$(field $HOOKS/geometry registrations)" -ge 3 ]
		same "$(field $DEBUGFS/fragbuf/stats regions) $(field $DEBUGFS/fragbuf/stats pinned_pages)" "0 0"

		echo more >>$HOOKS/data
		same "$(cksum <$HOOKS/data)" "$({ cat "$TMP/in"; echo more; } | cksum)"
	done
}

# The page cache's own pages, which sendfile() passes as bvecs.
file_through_an_io()
{
	head -c 300001 "$TMP/random" >"$TMP/in"
	for path in io-read region-read; do
		choose 64K 0 $path
		"$HERE/user_io" --sendfile "$TMP/in" $HOOKS/data
		cmp $HOOKS/data "$TMP/in"
	done
}

# How "make report" tries a size.
large_pages_are_shown()
{
	needs "a machine to change the parameter on, with rxe0" \
		test "${FRAGBUF_GUEST-}" = 1 -a -e /sys/class/infiniband/rxe0
	setting=/sys/module/fragbuf/parameters/large_pages
	page=$(page_size)
	echo rxe0 >$HOOKS/device
	choose $((32 * page)) $((32 * page)) read
	round_trip $((32 * page))
	same "$(field $HOOKS/geometry page_size)" "$page"

	trap 'echo auto >$setting' EXIT
	echo force >$setting
	round_trip $((32 * page))
	same "$(field $HOOKS/geometry page_size)" $((16 * page))
}

# Too many fragments for a list; gaps; more pages than one MR holds.
awkward_geometries()
{
	failed=$(field $DEBUGFS/fragbuf/stats failure_causes)
	echo "$1" >$HOOKS/device
	for path in send read write; do
		choose 256K 4K $path
		round_trip 300000
		choose 40000 1000 $path
		round_trip 40000
		choose 2100K 0 $path
		round_trip 2150400
	done
	choose 40000 1000 io-read
	round_trip 40000
	choose 2100K 0 io-write
	round_trip 2150400
	choose 1000K 0 region-write
	round_trip 2150400
	same "$(field $DEBUGFS/fragbuf/stats failure_causes)" "$failed"
}

cat_and_append()
{
	choose 64K 4K send
	cat "$TMP/random" >$HOOKS/data
	echo more >>$HOOKS/data
	# shellcheck disable=SC2002 # cat may splice
	same "$(cat $HOOKS/data | cksum)" "$({ cat "$TMP/random"; echo more; } | cksum)"
	same "$(dd if=$HOOKS/data bs=1 skip=2150400 2>/dev/null)" more
}

user_memory()
{
	for path in send io-read io-write region-write; do
		choose 10000 1000 $path
		"$HERE/user_io" $HOOKS/data
	done
	choose 10000 1000 region-read
	"$HERE/user_io" --pinned $HOOKS/data
}

# accepts FILE TEXT SHOWN
accepts()
{
	printf '%b' "$2" >"$HOOKS/$1"
	same "$(cat "$HOOKS/$1")" "$3"
	same "$(cat $HOOKS/error)" ""
}

# refuses FILE TEXT ERRNO-TEXT REASON
refuses()
{
	before=$(cat "$HOOKS/$1")
	printf '%b' "$2" >"$TMP/text"
	contains "$(LC_ALL=C dd if="$TMP/text" of="$HOOKS/$1" 2>&1)" "$3"
	contains "$(cat $HOOKS/error)" "$4"
	same "$(cat "$HOOKS/$1")" "$before"
}

settings()
{
	accepts size '64K\n' 65536
	accepts size '  32k \r\n' 32768
	accepts size '010 MiB' 10485760
	accepts size '\0357\0273\02771G\r\n' 1073741824
	accepts frag_size '0\n' 0
	accepts path ' RDMA READ\r\n' read
	accepts path 'Write' write
	accepts path 'io-read\n' io-read
	accepts path 'I/O WRITE\r\n' io-write
	accepts path 'Region read\n' region-read
	accepts device " $1 \\r\\n" "$1"

	refuses size '0\n' Invalid 'size: "0": the least is 1'
	refuses size '\n' Invalid 'expected a whole number'
	refuses size '-1\n' Invalid 'expected a whole number'
	refuses size '1.5M\n' Invalid 'expected a whole number'
	refuses size '4K\n8K\n' Invalid 'expected a whole number'
	refuses size '4\0K' Invalid 'not one short line'
	refuses size "$(printf '%0200d' 1)" Invalid 'not one short line'
	refuses frag_size '2G\n' range 'the most is 1G'
	refuses frag_size '18446744073709551617\n' range 'the most is 1G'
	refuses path 'sned\n' Invalid 'expected send, read, write'
	refuses path 'io-send\n' Invalid 'io-read, io-write'
	refuses path 'io-region-read\n' Invalid 'region-read or region-write'
	refuses device 'nothing0\n' 'No such device' 'no such RDMA device'

	choose 1G 1 send
	fails round_trip 1
	contains "$(cat $HOOKS/error)" "more than 262144 fragments"
}

root_only()
{
	same "$(find $HOOKS -type f \( -perm -g+r -o -perm -g+w -o -perm -o+r -o -perm -o+w \))" ""
	"$HERE/user_io" --unprivileged $HOOKS/data
}

concurrent_use()
{
	choose 4K 1K send
	: >$HOOKS/data
	for letter in a b c; do
		head -c 40000 /dev/zero | tr '\0' $letter >"$TMP/$letter"
		dd if="$TMP/$letter" bs=5000 2>/dev/null >>$HOOKS/data &
	done
	for path in read io-write region-read write send io-read region-write read; do
		choose 3K 512 $path
		cat $HOOKS/geometry $HOOKS/data >/dev/null
	done
	wait
	for letter in a b c; do
		same "$(tr -cd $letter <$HOOKS/data | wc -c)" 40000
	done
}

rmmod_while_open()
{
	choose 4K 0 send
	exec 3>$HOOKS/data
	echo before >&3
	fails rmmod fragbuf_test
	echo after >&3
	exec 3>&-
	same "$(tr '\n' ' ' <$HOOKS/data)" "before after "
}

need_modules
devices=$(wire_devices)
[ -n "$devices" ] || skip_all "needs an RDMA device"
head -c 2150400 /dev/urandom >"$TMP/random"
begin
for device in $devices; do
	check each_path "$device"
	check through_an_io "$device"
	check through_a_region "$device"
	check awkward_geometries "$device"
done
check settings "${devices%%[[:space:]]*}"
check large_pages_are_shown
check cat_and_append
check file_through_an_io
check user_memory
check root_only
check concurrent_use
check rmmod_while_open
choose 64K 4K send
: >$HOOKS/data
finish
