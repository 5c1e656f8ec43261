#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The memory of idle NFS mounts over the sample and over xprtrdma. The server is another guest,
# so that its memory does not count.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/nfs/nfs-lib.sh
. /selftests/nfs-lib.sh
# shellcheck source=selftests/bench/mounts.sh
. /bench/mounts.sh

PEER=xprtrdma SETTLE=1

# mount_idle MODULE NUMBER. Mounts of one address would share a transport, and with version 4 so
# would all mounts of one server.
mount_idle()
{
	SERVER=${SERVER}$2 mount_with "$1" 3 "/mnt/idle$2"
}

# measure NAME MODULE
measure()
{
	modprobe "$2"
	idle_kib mount_idle "$2" >/dev/null
	idle_kib mount_idle "$2" >"$TMP/$1.idle"
	eventually rmmod "$2" 2>/dev/null
}

join_server
for i in $(seq 0 $MOUNTS); do
	on_server ip address add "${SERVER}$i/25" dev eth0
done
measure theirs rpcrdma
measure ours $TRANSPORT
idle_rows
