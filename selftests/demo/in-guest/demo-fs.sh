#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Mounts a 9P server over Soft-RoCE, and copies a source tree through the mount.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/9p/9p-lib.sh
. /selftests/9p-lib.sh

modprobe -q 9p || true
modprobe 9pnet_fragbuf
echo "Starting diod behind the RDMA relay, on Linux $(uname -r)"
start_server
mount_9p fragbuf /mnt/9p
grep ' 9p ' /proc/mounts

echo "Copying fragbuf's source tree: $(find /tree -type f | wc -l) files, $(du -sk /tree | cut -f 1) KiB"
copy_and_compare /tree /mnt/9p
echo "Every file is equal, on the server and read back through the mount."

echo
echo "$DEBUGFS/fragbuf/pools:"
cat $DEBUGFS/fragbuf/pools
umount /mnt/9p
stop_server
