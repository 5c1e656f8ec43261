# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# A 9P server for a guest's own use, and mounts of it. Needs lib.sh.

SERVER=192.0.2.1
EXPORT=/srv
RELAY=$TMP/relay

# With FAULT_FILE set, the relay spoils replies on request.
start_server()
{
	grep -q " $EXPORT " /proc/mounts || mount -t tmpfs tmpfs $EXPORT
	/selftests/9p-relay ${FAULT_FILE:+-f "$FAULT_FILE"} "$SERVER" $EXPORT >"$RELAY.out" 2>&1 &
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

# The options that make a mount cache. Newer kernels distrust diod's file versions.
cache_options()
{
	if mount_9p fragbuf /mnt/probe cache=loose,ignoreqv 2>/dev/null; then
		umount /mnt/probe
		echo cache=loose,ignoreqv
	else
		echo cache=loose
	fi
}

# copy_and_compare TREE DIR: through the mount at DIR, and as the server has it.
copy_and_compare()
{
	cp -r "$1" "$2/copy"
	diff -r "$1" "$EXPORT/copy"
	(cd "$1" && find . -type f) | while read -r file; do
		cmp "$1/$file" "$2/copy/$file" || exit
	done
}
