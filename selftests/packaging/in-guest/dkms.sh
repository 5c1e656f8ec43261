#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: dkms.sh OLD-VERSION NEW-VERSION
#
# The packages, from an upgrade to removal, on the Debian system in /dev/vda. That has the last
# release installed, and a client built against it.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/9p/9p-lib.sh
. /selftests/9p-lib.sh

on_system()
{
	echo "== $1"
	chroot /system /usr/bin/env PATH=/usr/sbin:/usr/bin DEBIAN_KERNEL_USE_CCACHE=1 INITRD=No \
		CCACHE_DIR=/ccache CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,locale \
		DEBIAN_FRONTEND=noninteractive sh -ec "$1"
}

installed()
{
	on_system 'dkms status' | grep -c "$1.*: installed"
}

modprobe -a virtio_blk ext4
mkdir /system
eventually mount /dev/vda /system
ln -s /proc/self/fd /dev/fd
for dir in proc sys dev; do
	mount --bind /$dir /system/$dir
done

CLIENT=/debs/client/samples/minimal
on_system "modprobe -a fragbuf 9p 9pnet_fragbuf && insmod $CLIENT/fragbuf_minimal.ko"
start_server
mount_9p fragbuf /mnt/9p

# The modules that are loaded, and their mounts, go on as they were.
on_system 'dpkg -i /debs/*.deb'
same "$(installed "$(uname -r)")" 3
same "$(cat /sys/module/fragbuf/version)" "$1"
copy_and_compare /tree/include /mnt/9p
umount /mnt/9p
rm -r "${EXPORT:?}"/*

on_system 'rmmod fragbuf_minimal 9pnet_fragbuf fragbuf && modprobe 9pnet_fragbuf'
same "$(cat /sys/module/fragbuf/version)" "$2"
dmesg -c >/dev/null
fails on_system "insmod $CLIENT/fragbuf_minimal.ko"
dmesg | grep 'fragbuf_minimal: .*_so_rebuild_client'
on_system "make -C /lib/modules/$(uname -r)/build M=$CLIENT && insmod $CLIENT/fragbuf_minimal.ko"
contains "$(dmesg)" 'received "hello"'

mount_9p fragbuf /mnt/9p
copy_and_compare /tree/include /mnt/9p
umount /mnt/9p
stop_server
on_system 'rmmod fragbuf_minimal && modprobe -r 9pnet_fragbuf'

on_system 'dpkg --unpack /later/*.deb && dpkg --configure -a'
same "$(installed ', 6\.12\.')" 3
for module in fragbuf 9pnet_fragbuf rpcrdma_fragbuf; do
	on_system "modinfo -k \$(cd /lib/modules && echo 6.12.*) -F vermagic $module" | grep '^6\.12\.'
done

on_system 'dpkg --purge fragbuf-nfs-dkms fragbuf-9p-dkms fragbuf-dkms'
same "$(find /system/lib/modules/ /system/var/lib/dkms /system/usr/src -name '*fragbuf*')" ""
