#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# NFS under the real mlx5 driver. The model has no wire, so the server is the guest's own nfsd.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/nfs/nfs-lib.sh
. "$HERE/nfs-lib.sh"

SERVER=192.0.2.1 CLIENT=192.0.2.1 M=/mnt/nfs

round_trips()
{
	for flag in conv=fsync oflag=direct; do
		dd if="$TMP/data" of=$M/file bs=1M $flag 2>/dev/null
		cmp "$TMP/data" $EXPORT/file
		echo 1 >/proc/sys/vm/drop_caches
		cmp "$TMP/data" $M/file
	done
	fio --name=v --directory=$M --size=4M --rw=randrw --bsrange=1k-1m --direct=1 --numjobs=2 \
		--verify=crc32c --iomem_align=512 --verify_state_save=0 >/dev/null
	rm $M/*
}

# This one checks the model.
kernels_own_client()
{
	mount_any 3 $M
	trap 'umount $M' EXIT
	round_trips
}

files()
{
	mount_nfs "$1" $M
	trap 'umount $M' EXIT
	round_trips
}

# A write goes on once the adapter is back.
outlasts()
{
	mount_nfs 3 $M
	trap 'umount $M' EXIT
	dd if="$TMP/data" of=$M/file bs=4K oflag=direct 2>/dev/null &
	eventually test -s $EXPORT/file
	[ "$1" = removal ] || echo 1 >$MODEL/kill
	remove_first_device
	fails cmp -s "$TMP/data" $EXPORT/file
	add_first_device
	wait $!
	cmp "$TMP/data" $EXPORT/file
	rm $M/file
}

unloads()
{
	eventually rmmod $TRANSPORT
	echo 0 >/proc/fs/nfsd/threads
}

need_guest
has_model || skip_all "needs the mlx5 model"
modprobe -a nfsv3 nfsv4
"$HERE/nfs-server.sh" here </dev/null >"$TMP/server" 2>&1 || skip_all "needs nfsd: $(cat "$TMP/server")"
head -c 5000001 /dev/urandom >"$TMP/data"
begin
check kernels_own_client
load_beside_nfsd || exit
check files 3
check files 4.2
check outlasts removal
check outlasts death
TEST='' check unloads
finish
