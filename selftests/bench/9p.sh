#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In a guest with one CPU: what the same file I/O costs over trans=fragbuf and trans=rdma.
# The figures are for the whole guest, so they include rxe, the relay and diod.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/9p/9p-lib.sh
. /selftests/9p-lib.sh

MIB=8 FILES=50 MOUNTS=8
# Seconds for the kernel to free what it has put off. They pass at once if instructions are counted.
SETTLE=10

# Nanoseconds that the CPU has not been idle.
busy()
{
	awk '/^now at/ { t = $3 } /(idle|iowait)_sleeptime/ { t -= $3 } END { printf "%.0f\n", t }' \
		/proc/timer_list
}

write_mib()
{
	dd if=/dev/zero of="$1/large" bs=1M count=$MIB conv=notrunc
}

read_mib()
{
	dd if="$1/large" of=/dev/null bs=1M
}

# Each is created, written with 100 bytes, read and removed.
small_file()
{
	for i in $(seq $FILES); do
		printf '%099d\n' "$i" >"$1/small$i"
	done
	cat "$1"/small* >/dev/null
	rm "$1"/small*
}

# cost WORKLOAD TRANSPORT. The kernel's transport sometimes dies on rxe, and then gets another try.
cost()
{
	for try in 1 2 3; do
		start=$(busy)
		if "$1" "/mnt/$2" 2>/dev/null; then
			echo $(($(busy) - start))
			return
		fi
		[ "$2" = rdma ] || break
		umount "/mnt/$2"
		mount_9p "$2" "/mnt/$2"
	done
	fail "$1 over $2 failed $try times"
}

# row NAME OURS THEIRS
row()
{
	awk -v name="$1" -v a="$2" -v b="$3" 'BEGIN {
		printf "%-44s %9d %9d %-13s %6.1f%%\n", name, a, b, "trans=rdma", 100 * a / b
	}'
}

# compare WORKLOAD UNITS NAME: the least of five runs each, taken in turn.
compare()
{
	for _ in 1 2 3 4 5; do
		cost "$1" fragbuf >>"$TMP/$1.ours"
		cost "$1" rdma >>"$TMP/$1.theirs"
	done
	row "$3" $(($(sort -n "$TMP/$1.ours" | head -n 1) / $2)) \
		$(($(sort -n "$TMP/$1.theirs" | head -n 1) / $2))
}

kernel_kib()
{
	sleep $SETTLE
	echo 3 >/proc/sys/vm/drop_caches
	for cache in /sys/kernel/slab/*/shrink; do
		echo 1 >"$cache"
	done
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^(SUnreclaim|VmallocUsed):/ { kib += $2 } END { print kib }' /proc/meminfo
}

# idle_kib TRANSPORT: for the first mount, and for each further one.
idle_kib()
{
	before=$(kernel_kib)
	mount_9p "$1" /mnt/idle0
	first=$(kernel_kib)
	for i in $(seq $MOUNTS); do
		mount_9p "$1" "/mnt/idle$i"
	done
	echo $((first - before)) $((($(kernel_kib) - first) / MOUNTS))
	umount /mnt/idle*
}

# median FILE COLUMN
median()
{
	cut -d ' ' -f "$2" "$1" | sort -n | sed -n 2p
}

modprobe -a 9p 9pnet_rdma 9pnet_fragbuf
start_server
idle_kib rdma >/dev/null
for _ in 1 2 3; do
	idle_kib fragbuf >>"$TMP/ours"
	idle_kib rdma >>"$TMP/theirs"
done

mount_9p fragbuf /mnt/fragbuf
mount_9p rdma /mnt/rdma
compare write_mib $MIB "a MiB written"
compare read_mib $MIB "a MiB read"
compare small_file $FILES "a small file"

row "KiB of kernel memory, the first idle mount" "$(median "$TMP/ours" 1)" \
	"$(median "$TMP/theirs" 1)"
row "KiB of kernel memory, each further one" "$(median "$TMP/ours" 2)" \
	"$(median "$TMP/theirs" 2)"
