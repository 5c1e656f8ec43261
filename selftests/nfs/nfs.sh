#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In the client guest: the NFS sample against nfsd, a server that misbehaves, and lost links.
# SHORT=y leaves out what takes long.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/nfs/nfs-lib.sh
. "$HERE/nfs-lib.sh"
# shellcheck source=selftests/nfs/nfs-relayed.sh
. "$HERE/nfs-relayed.sh"
# shellcheck source=selftests/nfs/nfs-outages.sh
. "$HERE/nfs-outages.sh"
# shellcheck source=selftests/nfs/nfs-kerberos.sh
. "$HERE/nfs-kerberos.sh"

M=/mnt/nfs
MR_LEN=/sys/module/$TRANSPORT/parameters/mr_len
# Two whole calls and an odd rest.
DATA=$TMP/data DATA_LEN=$((2 * 1048576 + 4099))

is_unused()
{
	[ "$(cat /sys/module/$TRANSPORT/refcnt)" = 0 ]
}

clean_up()
{
	rejoin "$SERVER"
	on_server "rejoin $CLIENT; rm -f /tmp/fault"
	[ -e /sys/class/infiniband/rxe0 ] || add_rxe
	! grep -q " $M " /proc/mounts || umount $M || umount -f -l $M
	on_server "rm -rf $EXPORT/*; : >/tmp/relay.log"
	echo 0 >$MR_LEN
}

# start VERSION [OPTION,...]
start()
{
	trap 'counters_of $M | xargs; dmesg | tail -n 15; clean_up' EXIT
	dmesg -c >/dev/null
	mount_nfs "$1" $M "${2-}"
}

# end [BAD-MESSAGES]: each test leaves nothing of fragbuf's behind.
end()
{
	same "bad_replies $(counter bad_replies)" "bad_replies ${1:-0}"
	trap - EXIT
	clean_up
	eventually is_unused
	nothing_is_held
}

counter()
{
	counters_of $M | sed -n "s/^$1 //p"
}

# exceeds COUNTER VALUE
exceeds()
{
	[ "$(counter "$1")" -gt "$2" ]
}

has_used()
{
	for name; do
		exceeds "$name" 0 || fail "no $name"
	done
}

logged()
{
	dmesg | grep -q "$1"
}

# server_has NAME FILE
server_has()
{
	same "$(on_server "sha256sum <$EXPORT/$1")" "$(sha256sum <"$2")"
}

forget_cache()
{
	echo 1 >/proc/sys/vm/drop_caches
}

# round_trip FILE
round_trip()
{
	cp "$1" $M/file
	server_has file "$1"
	forget_cache
	cmp "$1" $M/file
}

header_fuzz()
{
	modprobe rpcfb_fuzz "seed=${SEED:-1}" "rounds=$([ "$SHORT" ] && echo 20000 || echo 500000)" ||
		{ dmesg | tail -n 30; false; }
	rmmod rpcfb_fuzz
}

is_loaded_only_when_asked()
{
	needs "the kernel's own transport" modprobe rpcrdma
	fails modprobe $TRANSPORT
	logged 'rmmod rpcrdma'
	rmmod rpcrdma
	same "$(grep -c $TRANSPORT /lib/modules/*/modules.alias)" 0
}

as_the_manual_says()
{
	cd /lib/modules/*/extra || return
	mkdir -p /mnt/nfs
	insmod rpcrdma_fragbuf.ko
	mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$SERVER":/ /mnt/nfs
	contains "$(cat /sys/kernel/debug/rpcrdma_fragbuf/*)" "server $SERVER:20049"
	is_ours /mnt/nfs
	end
}

# nfs-utils reads the mount's "xprt:" line, and has to go on to the TCP mount behind it.
nfs_utils()
{
	start 3 noacl
	mkdir -p /mnt/tcp
	mount -t nfs -o "vers=4.2,proto=tcp,clientaddr=$CLIENT" "$SERVER:/" /mnt/tcp
	round_trip "$DATA"
	nfsiostat >"$TMP/iostat"
	mountstats --xprt $M >"$TMP/xprt"
	umount /mnt/tcp

	has_line "$TMP/iostat" "mounted on $M:"
	has_line "$TMP/iostat" "mounted on /mnt/tcp:"
	has_line "$TMP/xprt" 'Transport protocol: rdma$'
	has_line "$TMP/xprt" 'Connect count: 1$'
	has_line "$TMP/xprt" "RPC requests: $(counter sends)$"
	has_line "$TMP/xprt" 'Read segments: 3$'
	has_line "$TMP/xprt" "RDMA received: $DATA_LEN bytes$"
	has_line "$TMP/xprt" 'Bad replies: 0$'
	has_line "$TMP/xprt" 'Replies that waited for Send completion: 0$'
	end
}

# Inline messages and every kind of chunk, at lengths on both sides of each boundary.
files()
{
	start "$1"
	for len in 1 3701 4095 4097 $([ "$SHORT" ] || seq 3702 37 4094) 70002; do
		head -c "$len" "$DATA" >"$TMP/part"
		round_trip "$TMP/part"
	done
	round_trip "$DATA"

	target=$(printf '%04001d' 7)
	ln -s "$target" $M/link
	on_server "mkdir $EXPORT/dir; cd $EXPORT/dir; touch \$(seq -w 1000 1099)"
	echo 3 >/proc/sys/vm/drop_caches
	same "$(readlink $M/link)" "$target"
	same "$(cd $M/dir && echo *)" "$(seq -s ' ' 1000 1099)"
	has_used read_chunks write_chunks reply_chunks remote_invalidations
	end
}

tree()
{
	start 4.2
	cp -r /tree $M/copy
	same "$(on_server digests $EXPORT/copy)" "$(digests /tree)"
	forget_cache
	same "$(digests $M/copy)" "$(digests /tree)"
	end
}

ipv6()
{
	needs IPv6 test -d /proc/sys/net/ipv6
	SERVER=[$SERVER6] CLIENT=$CLIENT6
	start 4.2 proto=rdma6
	round_trip "$DATA"
	has_line /proc/fs/nfsfs/servers '^v4 20010db80{23}1 4e51 '
	end
}

is_listed()
{
	start 3
	has_line /proc/fs/nfsfs/servers '^v3 cb007101 4e51 '
	end
}

# keys_for_a_mib MR-LEN KEYS. A reconnection sends calls again, so it compares keys with calls.
keys_for_a_mib()
{
	echo "$1" >$MR_LEN
	start 3 noacl
	head -c 1048576 "$DATA" >"$TMP/part"
	dd if="$TMP/part" of=$M/file bs=1M oflag=direct
	server_has file "$TMP/part"
	dd if=$M/file bs=1M count=1 iflag=direct | cmp - "$TMP/part"
	chunks=$(($(counter read_chunks) + $(counter write_chunks)))
	[ $chunks -ge 2 ]
	same $(($(counter read_segments) + $(counter write_segments))) $((chunks * $2))
	end
}

mr_len_too_short()
{
	trap clean_up EXIT
	echo 4096 >$MR_LEN
	fails mount_any 3 $M
	logged 'cannot register 64 KiB in 16 MRs with mr_len=4096'
	eventually is_unused
	nothing_is_held
}

# qedr flushes nothing on a QP that never connected, so ib_drain_qp() would wait for ever.
no_server()
{
	events=/sys/kernel/tracing/events/rdma_core
	: >/sys/kernel/tracing/trace
	echo 1 | tee $events/cq_drain_complete/enable >$events/cq_free/enable
	fails mount_any 4.2 $M port=20051
	eventually is_unused
	nothing_is_held
	echo 0 | tee $events/cq_drain_complete/enable >$events/cq_free/enable
	has_line /sys/kernel/tracing/trace cq_free
	fails grep cq_drain_complete /sys/kernel/tracing/trace
}

# Neither the call that sets it nor the reply that gets it fits inline.
long_call()
{
	needs "a server with extended attributes on tmpfs" on_server "uname -r | grep -v '^6\.1\.'"
	start 4.2
	value=$(head -c 15001 "$DATA" | base64 -w 0 | head -c 20001)
	touch $M/file
	setfattr -n user.long -v "x$value" $M/file
	has_used long_calls
	echo 3 >/proc/sys/vm/drop_caches
	same "$(getfattr --absolute-names --only-values -n user.long $M/file)" "x$value"
	end
}

# The reply's pages are the transport's to allocate.
long_acl()
{
	needs CONFIG_NFS_V3_ACL test -d /sys/module/nfs_acl
	start 3
	acl=0x0200000001000600ffffffff
	acl=$acl$(seq 1000 1199 | awk '{ printf "02000400%02x%02x0000", $1 % 256, $1 / 256 }')
	acl=${acl}04000400ffffffff10000400ffffffff20000400ffffffff
	touch $M/file
	setfattr -n system.posix_acl_access -v "$acl" $M/file
	echo 3 >/proc/sys/vm/drop_caches
	contains "$(getfattr -e hex -n system.posix_acl_access $M/file)" "$acl"
	end
}

# To learn its length, the client offers rsize and a page. That is the longest chunk of all.
acl_of_unknown_length()
{
	start 4.2
	contains "$(grep " $M " /proc/mounts)" rsize=1048576
	touch $M/file
	offered=$(counter offered)
	contains "$(getfattr -e hex -n system.nfs4_acl $M/file)" "$(printf OWNER@ | xxd -p)"
	exceeds offered $((offered + 1048576 + $(page_size)))
	end
}

# A write on the server has to wait until the client has returned its delegation.
recall()
{
	name=file$(counter sends)
	on_server "echo old >$EXPORT/$name" || exit
	same "$(cat "$M/$name")" old || exit
	on_server "echo newer >$EXPORT/$name" || exit
	same "$(cat "$M/$name")" newer || exit
	exceeds callbacks "$1"
}

# More of them than there are RECVs for, so that each one's has to be replaced.
callbacks()
{
	start "$1"
	for seen in 0 1 2 3; do
		eventually recall $seen
	done
	end
}

# verify FIO-OPTION...
verify()
{
	fio --name=verify --directory=$M --size="$([ "$SHORT" ] && echo 2M || echo 8M)" \
		--rw=randwrite --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
		--fallocate=none --end_fsync=1 --thread --unlink=1 --output="$TMP/fio.out" "$@" ||
		{ cat "$TMP/fio.out"; false; }
}

fio_verifies()
{
	start "$1"
	verify --ioengine=psync --bsrange=4k-1m --numjobs=2
	verify --ioengine=mmap --bsrange=4k-1m
	verify --ioengine=libaio --direct=1 --iodepth=8 --bsrange=4k-1m --iomem_align=512
	[ "$SHORT" ] || verify --ioengine=psync --direct=1 --bsrange=1k-1m --bs_unaligned=1
	has_used read_chunks write_chunks
	end
}

# Twice as many calls as there are credits, or room in the send queue.
many_calls()
{
	start 3 rsize=8192,wsize=8192
	dd if="$DATA" of=$M/file bs=1M oflag=direct
	server_has file "$DATA"
	dd if=$M/file bs=1M iflag=direct | cmp - "$DATA"
	has_used waits batched
	end
}

dbench_runs()
{
	start "$1"
	dbench -c /usr/share/dbench/client.txt -D $M -t 15 --skip-cleanup 3 >"$TMP/dbench" 2>&1 ||
		{ tail -n 20 "$TMP/dbench"; false; }
	has_line "$TMP/dbench" '^Throughput'
	fails grep -E 'ERROR|failed for|Child failed' "$TMP/dbench"
	has_used read_chunks
	end
}

stress_ng_runs()
{
	start "$1"
	for stressors in 'hdd readahead' 'iomix seek' 'dir dentry' rename; do
		# shellcheck disable=SC2046,SC2086 # it is a list
		stress-ng --temp-path $M --verify --timeout 5 $(printf -- '--%s 1 ' $stressors) \
			--hdd-bytes 4M --readahead-bytes 4M --iomix-bytes 4M --seek-size 4M \
			--dir-dirs 64 --dentries 64
	done
	has_used read_chunks write_chunks
	end
}

unloads()
{
	eventually is_unused
	rmmod $TRANSPORT
}

# long CHECK...: not in a short run.
long()
{
	[ "$SHORT" ] || "$@"
}

need_guest
join_server || skip_all "needs the server guest"
head -c $DATA_LEN /dev/urandom >"$DATA"
begin
check header_fuzz
check is_loaded_only_when_asked
check as_the_manual_says
modprobe $TRANSPORT
for version in 3 4.0 4.1 4.2; do
	[ "$SHORT$version" = y4.1 ] || check files $version
done
long check nfs_utils
long check tree
long check ipv6
long check is_listed
check keys_for_a_mib 0 1
check keys_for_a_mib 262144 4
check mr_len_too_short
check no_server
check long_call
long check long_acl
long check acl_of_unknown_length
check callbacks 4.1
long check callbacks 4.2
long check fio_verifies 3
check fio_verifies 4.2
long check many_calls
check plain_server
check bad_replies
long check no_credit
long check server_pads
long check sixteen_segments
long check more_bad_replies
check short_chunk
long check error_reply
check killed_with_keys
long check killed_with_unused_keys
long check killed_with_every_credit
long check reads_to_a_stopped_server
check killed_without_keys
for version in 3 4.0 4.2; do
	long check server_restart $version
done
long check interrupted 3 link_drop
long check interrupted 4.2 link_drop
long check interrupted 4.1 server_crash
check interrupted 4.2 device_removal
long check without_local_inv
long check key_that_will_not_end
long check stale_connections 16
long check restart_during_reclaim
long check bounce_buffer_full 3
long check bounce_buffer_full 4.2
check write_back_without_memory
long check write_back_under_pressure
long check swaps 3
long check swaps 4.2
long check dbench_runs 4.2
long check stress_ng_runs 4.2
# Last, since with rpc.gssd running every mount of version 4 signs the calls for its lease.
for flavour in krb5 krb5i krb5p; do
	long check kerberos 3 $flavour
	long check kerberos 4.2 $flavour
done
long check kerberos_interrupted
TEST='' check unloads
finish
