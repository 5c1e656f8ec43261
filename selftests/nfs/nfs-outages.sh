# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The tests of nfs.sh that take away the link, the server, the device or memory.

# after_cut NAME COMMAND...: the caller has opened the files. Closing one would wait for the server,
# so only this process has them.
after_cut()
{
	touch "$TMP/$1.open"
	eventually test -e "$TMP/cut"
	shift
	exec "$@"
}

# interrupted VERSION COMMAND [OPTION]: it runs while READs and WRITEs are out, and the link is cut.
interrupted()
{
	start "$1" "timeo=100${3:+,$3}"
	cp "$DATA" "$M/in"
	forget_cache
	rm -f "$TMP/cut" "$TMP"/*.open
	after_cut out dd if="$DATA" bs=1M conv=fsync >"$M/out" &
	writer=$!
	after_cut in dd of="$TMP/read" bs=1M <"$M/in" &
	reader=$!
	eventually test -e "$TMP/out.open" -a -e "$TMP/in.open"
	reads=$(counter write_chunks) writes=$(counter read_chunks) connects=$(counter connects)

	cut_off "$SERVER"
	on_server cut_off "$CLIENT"
	touch "$TMP/cut"
	eventually has_sent_either "$reads" "$writes"
	"$2"
	on_server rejoin "$CLIENT"
	rejoin "$SERVER"

	wait $writer
	wait $reader
	server_has out "$DATA"
	cmp "$TMP/read" "$DATA"
	exceeds connects "$connects"
	end
}

has_sent_either()
{
	exceeds write_chunks "$1" || exceeds read_chunks "$2"
}

link_drop()
{
	eventually logged 'ends: '
}

server_crash()
{
	on_server restart_nfsd
}

device_removal()
{
	rdma link delete rxe0
	nothing_is_held
	add_rxe
}

# With the link up, the server says goodbye, and forgets what was not committed.
server_restart()
{
	start "$1"
	for _ in 1 2; do
		connects=$(counter connects) writes=$(counter read_chunks)
		dd bs=1M conv=fsync <"$DATA" >>"$M/out" &
		eventually exceeds read_chunks "$writes"
		on_server restart_nfsd
		wait $!
		touch "$M/after$connects"
		exceeds connects "$connects"
	done
	cat "$DATA" "$DATA" >"$TMP/part"
	server_has out "$TMP/part"
	end
}

# stale_connections COUNT: the server never hears that so many connections have ended, and a new
# device numbers its QPs as the last did. So the server rejects as many requests in a row as stale.
# With a pause that doubled after each of 16, the mount would time out.
stale_connections()
{
	rdma link delete rxe0
	add_rxe
	start 3 "noacl,nconnect=$1"
	# Calls take turns on the transports, and each transport connects for its first.
	for _ in $(seq "$1"); do
		stat -f "$M" >/dev/null
	done
	same "connected $(cat "$DEBUGFS/$TRANSPORT"/* | grep -c '^port [1-9]')" "connected $1"
	cut_off "$SERVER"
	rdma link delete rxe0
	umount "$M"
	add_rxe
	rejoin "$SERVER"
	mount_nfs 3 "$M" noacl
	same "rejections $(cat /sys/class/infiniband/rxe0/ports/1/cm_rx_msgs/rej)" "rejections $1"
	round_trip "$DATA"
	end
}

# pose_as_hns Y|N
pose_as_hns()
{
	rdma link delete rxe0
	echo "$1" >/sys/module/rdma_rxe/parameters/rxe_as_hns
	add_rxe
}

# The relay ends no key, and nfsd one of a call's three. Posting a LOCAL_INV would be a warning.
without_local_inv()
{
	needs "SETUP=wire-bounce or wire-iommu" rxe_has_real_dma
	pose_as_hns Y
	start 4.2
	round_trip "$DATA"
	same "$(ls "$M")" file
	has_used local_invalidations remote_invalidations
	same "connects $(counter connects)" "connects 1"
	end
	plain_server
	killed_with_keys
	killed_with_unused_keys
	pose_as_hns N
}

# The reply is not delivered while its key lives. The call goes again, on a new connection and PD.
key_that_will_not_end()
{
	needs "SETUP=wire-bounce or wire-iommu" rxe_has_real_dma
	pose_as_hns Y
	start_relayed
	exec 4<"$M/file"
	forget_cache
	echo 1 >/sys/module/rdma_rxe/parameters/rxe_refusals
	cmp - "$TMP/part" <&4
	exec 4<&-
	logged 'ends: the driver will not destroy an MR'
	same "connects $(counter connects)" "connects 2"
	end
	pose_as_hns N
}

is_delegated()
{
	cat "$M/held" >/dev/null
	on_server 'grep -q deleg /proc/fs/nfsd/clients/*/states'
}

# Reclaim waits for the server to take back a delegation, and so for a new connection. Up to
# Linux 6.6 it holds the list of shrinkers meanwhile, which connecting must therefore not need.
restart_during_reclaim()
{
	start 4.2 timeo=100
	on_server "echo data >$EXPORT/held"
	eventually is_delegated
	sends=$(counter sends) connects=$(counter connects)

	cut_off "$SERVER"
	# What was used lately is spared at first.
	{ for _ in 1 2 3; do echo 3 >/proc/sys/vm/drop_caches; done; touch "$TMP/dropped"; } &
	eventually exceeds sends "$sends"
	on_server restart_nfsd
	fails test -e "$TMP/dropped"
	rejoin "$SERVER"

	eventually test -e "$TMP/dropped"
	exceeds connects "$connects"
	round_trip "$DATA"
	end
}

# bounce_buffer_full VERSION: a WRITE that cannot be mapped holds up no other call, and goes once
# it can be.
bounce_buffer_full()
{
	needs "SETUP=wire-bounce" bounces
	start "$1" noacl
	trap 'rmmod rpcfb_hog; clean_up' EXIT
	head -c 1048576 "$DATA" >"$TMP/part"
	modprobe rpcfb_hog spare_pages=64
	dd if="$TMP/part" of="$M/file" bs=1M oflag=direct &
	eventually exceeds set_aside 1
	has_used waits
	timeout 20 mkdir "$M/dir"
	same "$(on_server "wc -c <$EXPORT/file")" 0
	rmmod rpcfb_hog
	wait $!
	server_has file "$TMP/part"
	same "connects $(counter connects)" "connects 1"
	end
}

# fail_allocations PERCENT: of fragbuf's buffers and MRs.
fail_allocations()
{
	for dir in "$DEBUGFS/fragbuf/fail_alloc" "$DEBUGFS/fragbuf/fail_mr"; do
		echo 0 >"$dir/verbose"
		echo -1 >"$dir/times"
		echo "$1" >"$dir/probability"
	done
}

write_back_without_memory()
{
	needs CONFIG_FAULT_INJECTION test -d "$DEBUGFS/fragbuf/fail_alloc"
	start 4.2 wsize=32768
	trap 'fail_allocations 0; clean_up' EXIT
	exec 4>"$M/file"
	buffers=$(field "$DEBUGFS/fragbuf/stats" buffers) mrs=$(field "$DEBUGFS/fragbuf/stats" mrs)
	fail_allocations 100
	dd bs=1M conv=fsync <"$DATA" >&4
	[ "$(field "$DEBUGFS/fragbuf/stats" buffers)" -le "$buffers" ]
	[ "$(field "$DEBUGFS/fragbuf/stats" mrs)" -le "$mrs" ]
	fail_allocations 0
	exec 4>&-
	has_used waits
	server_has file "$DATA"
	end
}

# The file is three times what memory is left, so only write-back makes room for it.
write_back_under_pressure()
{
	start 4.2
	trap 'rm -f /tmp/ballast; clean_up' EXIT
	mount -o remount,size=100% / 2>/dev/null || true
	echo 3 >/proc/sys/vm/drop_caches
	fallocate -l $(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) - 16384))K /tmp/ballast
	for _ in $(seq 24); do
		cat "$DATA"
	done | tee "$M/file" | md5sum >"$TMP/digest"
	rm /tmp/ballast
	same "$(on_server "md5sum <$EXPORT/file")" "$(cat "$TMP/digest")"
	end
}

CGROUP=/mnt/cgroup/swapped

vmstat()
{
	field /proc/vmstat "$1"
}

# has_swapped pswpin|pswpout PAGES
has_swapped()
{
	[ "$(vmstat "$1")" -gt "$2" ]
}

# restart_while_swapping pswpin|pswpout COMMAND...: the server restarts after the first MiB of 32.
restart_while_swapping()
{
	way=$1 pages=$(vmstat "$1") connects=$(counter connects)
	shift
	"$@" &
	eventually has_swapped "$way" $((pages + 256))
	on_server restart_nfsd
	wait $!
	exceeds connects "$connects"
}

much_data()
{
	for _ in $(seq 16); do
		cat "$DATA"
	done
}

swap_out()
{
	(echo 0 >$CGROUP/cgroup.procs && much_data >"$TMP/swapped")
	eventually file_is_in_swap
	echo max >$CGROUP/memory.high
}

# Reclaim takes older pages first, so the file itself has to be pushed out through its cgroup.
file_is_in_swap()
{
	echo 1M >$CGROUP/memory.high
	[ "$(cat $CGROUP/memory.current)" -lt $((4 * 1048576)) ]
}

swap_in()
{
	md5sum <"$TMP/swapped" >"$TMP/digest"
}

stop_swapping()
{
	echo 0 >/proc/sys/vm/nr_hugepages
	rm -f "$TMP/swapped"
	swapoff "$M/swap"
	rmdir $CGROUP
	umount ${CGROUP%/*}
}

# Huge pages take nearly all memory, as they cannot be swapped. Then a file in tmpfs goes out and back.
swaps()
{
	needs CONFIG_NFS_SWAP grep -qw rpc_clnt_swap_activate /proc/kallsyms
	start "$1"
	# Reclaim may push out the root filesystem too, and with a full swap file it stops altogether.
	mib=$(awk '/^(Shmem|AnonPages):/ { kib += $2 } END { print int(kib / 1024) + 64 }' /proc/meminfo)
	on_server "dd if=/dev/zero of=$EXPORT/swap bs=1M count=$mib && mkswap $EXPORT/swap"
	digest=$(much_data | md5sum)
	swapon "$M/swap"
	mkdir -p ${CGROUP%/*}
	mount -t cgroup2 cgroup2 ${CGROUP%/*}
	echo +memory >${CGROUP%/*}/cgroup.subtree_control
	mkdir $CGROUP
	trap 'dmesg | tail -n 40; stop_swapping; clean_up' EXIT
	echo 3 >/proc/sys/vm/drop_caches
	awk '/^MemAvailable:/ { kib = $2 - 16384 } /^Hugepagesize:/ { print int(kib / $2) }' \
		/proc/meminfo >/proc/sys/vm/nr_hugepages

	restart_while_swapping pswpout swap_out
	restart_while_swapping pswpin swap_in
	same "$(cat "$TMP/digest")" "$digest"
	fails logged 'Out of memory'
	stop_swapping
	end
}
