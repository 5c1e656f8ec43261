# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# A 9P server for a guest's own use, and mounts of it. Needs lib.sh.

SERVER=192.0.2.1
EXPORT=/srv
RELAY=$TMP/relay
PARAMETERS=/sys/module/9pnet_fragbuf/parameters
POOLS=$DEBUGFS/fragbuf/pools
# Makes a mount cache. Newer kernels distrust diod's file versions; older ones skip that option.
# shellcheck disable=SC2034 # for the programs
CACHED=cache=loose,ignoreqv

# start_server [RELAY-OPTION...]
# shellcheck disable=SC2120 # most callers have none
start_server()
{
	grep -q " $EXPORT " /proc/mounts || mount -t tmpfs tmpfs $EXPORT
	/selftests/9p-relay "$@" "$SERVER" $EXPORT >"$RELAY.out" 2>&1 &
	echo $! >"$RELAY.pid"
	eventually grep -qs listening "$RELAY.out"
}

is_gone()
{
	! grep -qs '^State:.*[RSDT] (' "/proc/$1/status"
}

# Also ends each diod, in case it has been stopped.
stop_server()
{
	[ -e "$RELAY.pid" ] || return 0
	for pid in $(cat "$RELAY.pid") $(field "$RELAY.out" diod); do
		kill -KILL "$pid" 2>/dev/null || true
		eventually is_gone "$pid"
	done
	rm "$RELAY.pid" "$RELAY.out"
}

# The diod of the latest mount.
last_diod()
{
	field "$RELAY.out" diod | tail -n 1
}

# mount_9p TRANSPORT DIR [OPTION,...]
mount_9p()
{
	mkdir -p "$2"
	mount -t 9p -o "trans=$1,aname=$EXPORT,uname=root,msize=65536${3:+,$3}" "$SERVER" "$2"
}

checksums()
{
	(cd "$1" && find . -type f | sort | xargs md5sum)
}

# copy_and_compare TREE DIR: through the mount at DIR, and as the server has it.
copy_and_compare()
{
	cp -r "$1" "$2/copy"
	diff -r "$1" "$EXPORT/copy"
	same "$(checksums "$2/copy")" "$(checksums "$1")"
}

# The rest is for the test programs.

need_9p()
{
	{ [ -x "$HERE/9p-relay" ] && command -v diod; } >/dev/null || skip_all "needs librdmacm and diod"
	modprobe -q 9p
	modprobe 9pnet_fragbuf || skip_all "needs 9pnet_fragbuf"
	head -c 400001 /dev/urandom >"$TMP/random"
}

clean_up()
{
	# A stopped server would hold up the unmount.
	for pid in $(cat "$RELAY.pid" 2>/dev/null) $(field "$RELAY.out" diod 2>/dev/null); do
		kill -CONT "$pid" 2>/dev/null || true
	done
	while read -r _ dir type _; do
		[ "$type" != 9p ] || echo "$dir"
	done </proc/mounts | xargs -r umount || stuck=y
	stop_server
	rm -rf "${EXPORT:?}"/* "$TMP/fault"
	echo 0 >$PARAMETERS/frag_size
	echo 16 >$PARAMETERS/max_sge
	echo 32 >$PARAMETERS/depth
	echo N >$PARAMETERS/reserve
	[ -z "${stuck-}" ]
}

# serve [RELAY-OPTION...]: each test has a server of its own.
# shellcheck disable=SC2120 # most callers have none
serve()
{
	trap clean_up EXIT
	start_server -f "$TMP/fault" "$@"
}

# Each test ends with this: nothing of fragbuf's may be left.
unmount_cleanly()
{
	clean_up
	trap - EXIT
	same "$(cat "$POOLS")" ""
	nothing_is_held
}

# Makes every long message go through an MR.
force_registration()
{
	echo 4096 >$PARAMETERS/frag_size
	echo 1 >$PARAMETERS/max_sge
}

# write_and_read DIR BLOCK-SIZE
write_and_read()
{
	dd if="$TMP/random" of="$1/long" bs="$2" conv=fsync 2>/dev/null
	cmp "$TMP/random" $EXPORT/long
	dd if="$1/long" of="$TMP/back" bs=1M count=1 2>/dev/null
	cmp "$TMP/random" "$TMP/back"
	rm "$1/long"
}

# outstanding COUNT: the server has that many requests to answer, which is more than one.
outstanding()
{
	[ "$(tail -n 1 "$RELAY.out")" = "outstanding $1" ]
}

is_waiting()
{
	grep -q '^State:.*D' "/proc/$1/status"
}

# stall COUNT: stops diod, and starts that many processes that send a request. Sets $pids.
stall()
{
	pids=
	kill -STOP "$(last_diod)"
	eventually is_stopped "$(last_diod)"
	for name in $(seq "$1"); do
		: >"$EXPORT/$name"
		: <"$M/$name" &
		pids="$pids $!"
	done
}

is_stopped()
{
	! grep -h '^State:' "/proc/$1"/task/*/status | grep -qv 'T ('
}

# reply_buffers_out COUNT
reply_buffers_out()
{
	pattern='^name=9p-rx .* buffers=([0-9]+) idle=([0-9]+) temporary=([0-9]+) .*'
	[ $(($(sed -En "s/$pattern/\1 - \2 + \3/p" "$POOLS"))) = "$1" ]
}

# Has six requests under way at once on $M, with an msize of 1 MiB, and lets them end.
burst_of_six()
{
	mount_9p fragbuf "$M" msize=1048576
	has_line /proc/mounts ' 9p .*msize=1048576'
	stall 6
	eventually outstanding 6
	reply_buffers_out 6
	kill -CONT "$(last_diod)"
	for pid in $pids; do
		wait "$pid"
	done
	eventually reply_buffers_out 0
}

unloads()
{
	rmmod 9pnet_fragbuf
}
