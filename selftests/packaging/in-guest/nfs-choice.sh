#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Which module serves proto=rdma: once installed, after each of the manual's steps, and once removed.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/nfs/nfs-lib.sh
. /selftests/nfs-lib.sh

# serves MODULE: a mount loads it and works, and "modprobe -r rpcrdma" unloads it once it is idle.
serves()
{
	mount_any 3 /mnt/nfs
	same "$(cd /sys/module && echo rpcrdma*)" "$1"
	[ "$(cat "/sys/module/$1/refcnt")" -gt 0 ]
	echo "$1" >/mnt/nfs/served
	same "$(on_server cat $EXPORT/served)" "$1"
	fails /sbin/modprobe -r rpcrdma
	umount /mnt/nfs
	eventually /sbin/modprobe -r rpcrdma
	fails grep rpcrdma /proc/modules
	# A script that stops the RDMA stack does not know what is loaded.
	/sbin/modprobe -r rpcrdma
}

# What rdma-core does as a machine boots.
load_early()
{
	/sbin/modprobe -a xprtrdma svcrdma
}

join_server
ln -sf /usr/bin/kmod /sbin/modprobe
ln -sf /usr/bin/kmod /sbin/depmod
mkdir /etc/modprobe.d
serves rpcrdma

sh -e /selftests/examples/install/nfs-on
serves rpcrdma_fragbuf
load_early
serves rpcrdma_fragbuf

sh -e /selftests/examples/install/nfs-off
serves rpcrdma

sh -e /selftests/examples/install/nfs-on
rm "/lib/modules/$(uname -r)/extra/rpcrdma_fragbuf.ko"
/sbin/depmod
serves rpcrdma
load_early
serves rpcrdma
