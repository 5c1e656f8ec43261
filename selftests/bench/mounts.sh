# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the benchmarks of the two transports share. Needs lib.sh.
# Each leaves its figures in $TMP/ours.NAME and $TMP/theirs.NAME, and sets PEER.

MOUNTS=4

# row TITLE OUR-FILE [COLUMN]
row()
{
	cat "$TMP/$2" "$TMP/theirs.${2#*.}" | awk -v title="$1" -v column="${3:-1}" -v peer="$PEER" '
		{ ours = theirs; theirs = $column }
		END { printf "%-44s %9d %9d %-13s %6.1f%%\n", title, ours, theirs, peer, 100 * ours / theirs }'
}

# count FILE read|write|getattr BYTES: on the mount at $M, whose server has the folder $EXPORT.
count()
{
	[ -e "$EXPORT/file" ] || dd if=/dev/zero of="$EXPORT/file" bs=1M count=8 2>/dev/null
	/selftests/bench-mount_cost "$2" "$M/file" "$3" >"$TMP/$1"
}

# The pause is for the kernel to free what it has put off.
kernel_kib()
{
	sleep "$SETTLE"
	echo 3 >/proc/sys/vm/drop_caches
	for cache in /sys/kernel/slab/*/shrink; do
		echo 1 >"$cache"
	done
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kib += $2 } END { print kib }' /proc/meminfo
}

# idle_kib COMMAND...: for the first mount, and for each further one. The command gets a number,
# and mounts /mnt/idleNUMBER.
idle_kib()
{
	before=$(kernel_kib)
	"$@" 0
	first=$(kernel_kib)
	for i in $(seq $MOUNTS); do
		"$@" "$i"
	done
	echo $((first - before)) $((($(kernel_kib) - first) / MOUNTS))
	umount /mnt/idle*
}

idle_rows()
{
	row "KiB of kernel memory, the first idle mount" ours.idle 1
	row "KiB of kernel memory, each further one" ours.idle 2
}
