#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In the client guest: mounts the server over Soft-RoCE, and copies a source tree to it.
set -e
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/nfs/nfs-lib.sh
. "$HERE/nfs-lib.sh"

join_server
modprobe $TRANSPORT
echo "The server is nfsd on Linux $(on_server uname -r), and the client is Linux $(uname -r)"
mount_nfs 4.2 /mnt/nfs
grep ' nfs4 ' /proc/mounts

echo "Copying fragbuf's source tree: $(find /tree -type f | wc -l) files, $(du -sk /tree | cut -f 1) KiB"
cp -r /tree /mnt/nfs/copy
echo 3 >/proc/sys/vm/drop_caches
original=$(digests /tree) stored=$(on_server digests $EXPORT/copy) read_back=$(digests /mnt/nfs/copy)

printf '\nSHA-256 of all files\n'
printf '  %-14s %s\n' original "$original" 'on the server' "$stored" 'read back' "$read_back"
same "$stored $read_back" "$original $original"
printf 'Every file is equal.\n\nThe transport counted:\n'
counters_of /mnt/nfs | grep -E '^(connects|sends|.*_chunks|.*_invalidations|bad_replies) ' | sed 's/^/  /'
umount /mnt/nfs
