#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On the mlx5 model: what the same NFS traffic costs the client over the sample and over xprtrdma.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/nfs/nfs-lib.sh
. /selftests/nfs-lib.sh
# shellcheck source=selftests/bench/mounts.sh
. /bench/mounts.sh

SERVER=192.0.2.1 CLIENT=192.0.2.1 M=/mnt/nfs PEER=xprtrdma
# xprtrdma gives an MR as many pages as a READ has SGEs, which is 30 on mlx5.
THEIR_MR_LEN=122880

# count_mib NAME MODULE
count_mib()
{
	mount_with "$2" 4.2 $M
	for what in read write; do
		count "$1.$what-1m" $what 1048576
	done
	umount $M
}

# measure NAME MODULE
measure()
{
	count_mib "$@"
	mount_with "$2" 4.2 $M rsize=4096,wsize=4096
	count "$1.getattr" getattr 0
	for what in read write; do
		count "$1.$what-4k" $what 4096
		count "$1.$what-16" $what 65536
	done
	umount $M
}

modprobe -a nfsv3 nfsv4
/selftests/nfs-server.sh here </dev/null >/dev/null 2>&1
measure theirs rpcrdma
load_beside_nfsd
measure ours $TRANSPORT
echo $THEIR_MR_LEN >/sys/module/$TRANSPORT/parameters/mr_len
count_mib short $TRANSPORT

row "a GETATTR" ours.getattr
for what in read write; do
	row "a direct $what of 4 KiB" ours.$what-4k
	row "16 of those at once" ours.$what-16
	row "a direct $what of 1 MiB" ours.$what-1m
	row "the same with mr_len=$THEIR_MR_LEN" short.$what-1m
done
