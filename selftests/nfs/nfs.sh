#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In the client guest: the NFS sample against nfsd, a server that misbehaves, and lost links.
# SHORT=y leaves out what takes long.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/nfs/nfs-lib.sh
. "$HERE/nfs-lib.sh"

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
	logged 'cannot register 1 MiB in 20 keys with mr_len=4096'
	eventually is_unused
	nothing_is_held
}

no_server()
{
	fails mount_any 4.2 $M port=20051
	eventually is_unused
	nothing_is_held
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
	has_used waits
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

# The relay says nothing while connecting, invalidates no key, and grants two credits.
start_relayed()
{
	start 3 "port=$RELAY_PORT,noacl,rsize=32768,wsize=32768"
	head -c 65536 "$DATA" >"$TMP/part"
	cp "$TMP/part" $M/file
}

relay_logged()
{
	on_server "grep -q '$1' /tmp/relay.log"
}

plain_server()
{
	start_relayed
	for len in 700 901 1021 300001; do
		head -c "$len" "$DATA" >"$TMP/part"
		round_trip "$TMP/part"
	done
	same "$(ls $M)" file
	same "$(counter remote_invalidations)" 0
	same "$(on_server 'grep outstanding /tmp/relay.log | sort -u')" "outstanding 2"
	fails relay_logged 'too long'
	end
}

# Two READs at once. The relay sends rubbish for data with a reply that it spoils.
read_with_fault()
{
	on_server "echo $1 >/tmp/fault"
	dd if=$M/file of="$TMP/read" bs=64K count=1 iflag=direct
}

# bad_reply FAULT REASON
bad_reply()
{
	# The kernel logs at most ten such reasons in five seconds.
	sleep 0.7
	dmesg -c >/dev/null
	connects=$(counter connects)
	read_with_fault "$1"
	cmp "$TMP/read" "$TMP/part"
	logged "ends: $2" || fail "$1: the log lacks '$2'"
	exceeds connects "$connects" || fail "$1: the connection stayed"
}

bad_replies()
{
	start_relayed
	bad_reply short "a header is cut short"
	bad_reply cut "a Write list is malformed"
	bad_reply long-segment "a segment is longer"
	bad_reply xid "a reply has an unknown XID"
	bad_reply no-credit "the server granted no credit"
	bad_reply other-key "a reply invalidated a key that is not its call's"
	end 6
}

more_bad_replies()
{
	start_relayed
	bad_reply empty "a message is empty"
	bad_reply version "a header has an unknown version"
	bad_reply more-segments "a chunk has more segments"
	bad_reply handle "a segment is not the one"
	bad_reply long-inline "a reply does not fit its call"
	bad_reply callback "a callback came without a session"
	# These two the device catches itself.
	bad_reply giant ""
	bad_reply no-such-key ""
	end 6
}

# The chunk has less than the READ's own count says. The client has to ask for the rest.
short_chunk()
{
	start_relayed
	read_with_fault short-chunk
	relay_logged 'spoilt short-chunk'
	cmp "$TMP/read" "$TMP/part"
	end
}

error_reply()
{
	start_relayed
	contains "$(read_with_fault error 2>&1)" "Input/output error"
	on_server rm /tmp/fault
	cmp $M/file "$TMP/part"
	end
}

# kill_while_stalled FAULT COMMAND...
kill_while_stalled()
{
	on_server "echo $1 >/tmp/fault"
	shift
	"$@" &
	victim=$!
	eventually relay_logged stalled
	kill -KILL $victim
	fails wait $victim
}

killed_with_keys()
{
	start_relayed
	kill_while_stalled stall-readdir ls $M
	logged 'a call with chunks was abandoned'
	on_server rm /tmp/fault
	eventually relay_logged 'late reply'
	relay_logged 'late reply failed'
	same "$(ls $M)" file
	end
}

# The late reply is no unknown XID, and it returns the credit.
killed_without_keys()
{
	start_relayed
	kill_while_stalled stall-lookup stat $M/missing
	on_server rm /tmp/fault
	eventually relay_logged 'late reply'
	relay_logged 'late reply sent'
	round_trip "$TMP/part"
	fails logged abandoned
	end
}

# after_cut NAME COMMAND...: the caller has opened the files. Closing one would wait for the server,
# so only this process has them.
after_cut()
{
	touch "$TMP/$1.open"
	eventually test -e "$TMP/cut"
	shift
	exec "$@"
}

# interrupted VERSION COMMAND: it runs while READs and WRITEs are out, and the link is cut.
interrupted()
{
	start "$1" timeo=100
	cp "$DATA" $M/in
	forget_cache
	rm -f "$TMP/cut" "$TMP"/*.open
	after_cut out dd if="$DATA" bs=1M conv=fsync >$M/out &
	writer=$!
	after_cut in dd of="$TMP/read" bs=1M <$M/in &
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
		dd bs=1M conv=fsync <"$DATA" >>$M/out &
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

# fail_allocations PERCENT: fragbuf's buffers and MRs, and the cache that chunks come from.
fail_allocations()
{
	echo $(($1 > 0)) | tee /sys/kernel/slab/kmalloc-512/failslab >$DEBUGFS/failslab/cache-filter
	for dir in $DEBUGFS/fragbuf/fail_alloc $DEBUGFS/fragbuf/fail_mr $DEBUGFS/failslab; do
		echo 0 >"$dir/verbose"
		echo -1 >"$dir/times"
		echo "$1" >"$dir/probability"
	done
}

write_back_without_memory()
{
	needs CONFIG_FAULT_INJECTION test -d $DEBUGFS/fragbuf/fail_alloc
	start 4.2 wsize=32768
	trap 'fail_allocations 0; clean_up' EXIT
	exec 4>$M/file
	buffers=$(field $DEBUGFS/fragbuf/stats buffers) mrs=$(field $DEBUGFS/fragbuf/stats mrs)
	fail_allocations 100
	dd bs=1M conv=fsync <"$DATA" >&4
	[ "$(field $DEBUGFS/fragbuf/stats buffers)" -le "$buffers" ]
	[ "$(field $DEBUGFS/fragbuf/stats mrs)" -le "$mrs" ]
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
	done | tee $M/file | md5sum >"$TMP/digest"
	rm /tmp/ballast
	same "$(on_server "md5sum <$EXPORT/file")" "$(cat "$TMP/digest")"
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
check keys_for_a_mib 0 1
check keys_for_a_mib 131072 8
check mr_len_too_short
check no_server
check long_call
long check long_acl
check callbacks 4.1
long check callbacks 4.2
long check fio_verifies 3
check fio_verifies 4.2
long check many_calls
check plain_server
check bad_replies
long check more_bad_replies
check short_chunk
long check error_reply
check killed_with_keys
check killed_without_keys
for version in 3 4.0 4.2; do
	long check server_restart $version
done
long check interrupted 3 link_drop
long check interrupted 4.2 link_drop
long check interrupted 4.1 server_crash
check interrupted 4.2 device_removal
check write_back_without_memory
long check write_back_under_pressure
long check dbench_runs 4.2
long check stress_ng_runs 4.2
TEST='' check unloads
finish
