#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: nfs.sh LINES
# In a client guest with one CPU: what the same NFS traffic costs over the sample and over
# xprtrdma. LINES is the length of the sample.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh
# shellcheck source=selftests/nfs/nfs-lib.sh
. /selftests/nfs-lib.sh

M=/mnt/nfs MIB=8 GETATTRS=500 MOUNTS=4
# xprtrdma's client in Linux 6.12, and the MR length that it chooses on Soft-RoCE.
THEIR_LINES=5856 THEIR_MR_LEN=131072

kernel_kib()
{
	sleep 1
	echo 3 >/proc/sys/vm/drop_caches
	for cache in /sys/kernel/slab/*/shrink; do
		echo 1 >"$cache"
	done
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kib += $2 } END { print kib }' /proc/meminfo
}

# mount_checked TAG VERSION DIR
mount_checked()
{
	mount_any "$2" "$3"
	if [ "$1" = fragbuf ]; then
		is_ours "$3"
	else
		same "$(counters_of "$3" | sed -n 's/^port //p')" 0
	fi
}

# idle_kib TAG: for the first mount, and for each further one. Mounts of one address would share
# a transport, and with version 4 so would all mounts of one server.
idle_kib()
{
	before=$(kernel_kib)
	mount_checked "$1" 3 /mnt/idle0
	first=$(kernel_kib)
	for i in $(seq $MOUNTS); do
		SERVER=${SERVER}$i mount_checked "$1" 3 "/mnt/idle$i"
	done
	echo $((first - before)) $((($(kernel_kib) - first) / MOUNTS))
	umount /mnt/idle*
}

# measure NAME TAG MODULE [PARAMETER]: leaves files of figures, NAME.*.
measure()
{
	modprobe "$3" ${4:+"$4"}
	mount_checked "$2" 4.2 $M
	/selftests/nfs-measure write $M/file $MIB "$3" fragbuf >"$TMP/$1.write"
	/selftests/nfs-measure read $M/file $MIB "$3" fragbuf >"$TMP/$1.read"
	/selftests/nfs-measure getattr $M/file $GETATTRS "$3" fragbuf >"$TMP/$1.getattr"
	umount $M
	if [ $# = 3 ]; then
		idle_kib "$2" >/dev/null
		idle_kib "$2" >"$TMP/$1.idle"
	fi
	eventually rmmod "$3" 2>/dev/null
}

# row NAME OUR-FILE COLUMN
row()
{
	cat "$TMP/$2" "$TMP/theirs.${2#*.}" | awk -v name="$1" -v column="$3" '
		{ ours = theirs; theirs = $column }
		END {
			printf "%-44s %9d %9d %-13s %6.1f%%\n", name, ours, theirs, "xprtrdma",
			       100 * ours / theirs
		}'
}

# cost_rows NAME OUR-FILE
cost_rows()
{
	row "instructions for $1" "$2" 1
	row "  outside rxe and the network (sampled)" "$2" 2
	row "  of that, under the transport (sampled)" "$2" 3
}

# io_rows OUR-NAME
io_rows()
{
	for what in read write; do
		cost_rows "a MiB, direct $what" "$1.$what"
	done
}

join_server
for i in $(seq $MOUNTS); do
	on_server ip address add "${SERVER}$i/25" dev eth0
done
# The kernel limits the samples of one tick, and an idle CPU has no tick.
echo 1000000000 >/proc/sys/kernel/perf_event_max_sample_rate
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
measure theirs rdma rpcrdma
measure ours fragbuf $TRANSPORT
measure short fragbuf $TRANSPORT mr_len=$THEIR_MR_LEN
echo "$1" >"$TMP/ours.lines"
echo $THEIR_LINES >"$TMP/theirs.lines"

io_rows ours
cost_rows "a GETATTR" ours.getattr
row "KiB of kernel memory, the first idle mount" ours.idle 1
row "KiB of kernel memory, each further one" ours.idle 2
row "lines" ours.lines 1
echo "With mr_len=$THEIR_MR_LEN, as xprtrdma has it:"
io_rows short
echo "Samples outside rxe and the network, at least: $(cat "$TMP"/*.read "$TMP"/*.write |
	cut -d ' ' -f 4 | sort -n | head -n 1); under the transport: $(cat "$TMP"/*.read "$TMP"/*.write |
	cut -d ' ' -f 5 | sort -n | head -n 1)"
