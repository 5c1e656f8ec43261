#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On the mlx5 model: what the same file I/O costs the client over trans=fragbuf and trans=rdma.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/9p/9p-lib.sh
. /selftests/9p-lib.sh
# shellcheck source=selftests/bench/mounts.sh
. /bench/mounts.sh

M=/mnt/9p PEER=trans=rdma SETTLE=10

# mount_idle TRANSPORT NUMBER
mount_idle()
{
	mount_9p "$1" "/mnt/idle$2"
}

# measure NAME TRANSPORT
measure()
{
	idle_kib mount_idle "$2" >/dev/null
	idle_kib mount_idle "$2" >"$TMP/$1.idle"
	mount_9p "$2" $M
	count "$1.getattr" getattr 0
	for what in read write; do
		count "$1.$what-4k" $what 4096
		count "$1.$what-1m" $what 1048576
	done
	umount $M
}

modprobe -a 9p 9pnet_rdma 9pnet_fragbuf
start_server
measure theirs rdma
measure ours fragbuf

row "a Tgetattr" ours.getattr
for what in read write; do
	row "a direct $what of 4 KiB" ours.$what-4k
	row "a direct $what of 1 MiB" ours.$what-1m
done
idle_rows
