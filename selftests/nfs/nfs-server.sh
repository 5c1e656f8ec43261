#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: nfs-server.sh boot|here
# The server guest: the kernel's nfsd on a tmpfs, and a shell for the client's tests.
# Nothing here asks who is calling, so it is only for a guest that has no way out.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/nfs/nfs-lib.sh
. "$HERE/nfs-lib.sh"
# shellcheck source=selftests/nfs/nfs-kerberos.sh
. "$HERE/nfs-kerberos.sh"

NFSD=/proc/fs/nfsd

start_nfsd()
{
	# By default this follows the size of memory.
	echo 1048576 >$NFSD/max_block_size
	echo 10 >$NFSD/nfsv4gracetime
	echo "rdma $PORT" >$NFSD/portlist
	echo "tcp 2049" >$NFSD/portlist
	echo 4 >$NFSD/threads
	echo Y >/proc/fs/lockd/nlm_end_grace
}

restart_nfsd()
{
	echo 0 >$NFSD/threads
	start_nfsd
}

export_tmpfs()
{
	modprobe -a nfsd rpcrdma
	mount -t nfsd nfsd $NFSD
	mount -t tmpfs tmpfs $EXPORT
	mkdir -p /run/rpcbind /var/lib/nfs
	touch /var/lib/nfs/etab /var/lib/nfs/rmtab
	echo '_rpc:x:1:1::/:/bin/false' >>/etc/passwd
	echo "$EXPORT *(rw,fsid=0,insecure,no_root_squash,no_subtree_check)" >/etc/exports
	rpcbind
	exportfs -r
	rpc.mountd
	start_nfsd
}

boot()
{
	bring_up_links $SERVER $SERVER6 $CONTROL
	export_tmpfs
	"$HERE/nfs-relay" $SERVER $RELAY_PORT /tmp/fault >>/tmp/relay.log &
	nc -ll -p $CONTROL_PORT -e "$0" command
}

need_guest
if [ "$1" = boot ]; then
	set -e
	boot
elif [ "$1" = here ]; then
	set -e
	export_tmpfs
else
	read -r line
	(set -e; eval "$line") 2>&1 </dev/null
	echo "status $?"
fi
