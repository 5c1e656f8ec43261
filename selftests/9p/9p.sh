#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The 9P sample: real file I/O, a server that misbehaves, and a device that goes away.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/9p/9p-lib.sh
. "$HERE/9p-lib.sh"

M=/mnt/9p

# Before 6.1, the 9P core itself allocates msize for every request and reply.
has_new_core()
{
	! uname -r | grep '^5\.'
}

has_small_pages()
{
	[ "$(page_size)" -lt 65536 ]
}

# verify DIR FIO-OPTION...: through the page cache, past it, and through a mapping.
verify()
{
	dir=$1
	shift
	fio --directory="$dir" --size=256K --rw=randwrite --bsrange=4k-128k --verify=crc32c \
		--verify_fatal=1 --verify_state_save=0 --fallocate=none --end_fsync=1 --thread \
		--unlink=1 --output="$TMP/fio.out" --clocksource=clock_gettime --ioengine=psync "$@" \
		--name=cached --name=direct --stonewall --direct=1 \
		--name=mapped --stonewall --ioengine=mmap --numjobs=1 || {
		cat "$TMP/fio.out"
		return 1
	}
}

tree()
{
	serve
	mount_9p fragbuf $M
	copy_and_compare /tree/include $M
	same "$(cd $M/copy && find . | sort)" "$(cd /tree/include && find . | sort)"
	contains "$(cat $M/nothing 2>&1)" "No such file"
	unmount_cleanly
}

fio_verifies()
{
	serve
	mount_9p fragbuf $M $CACHED
	verify $M
	unmount_cleanly
}

# One system call takes many requests, so its iterator has to advance by just what each has moved.
long_calls()
{
	serve
	mount_9p fragbuf $M
	write_and_read $M 1M
	unmount_cleanly
}

# A long payload is sent from where it lies, and takes no buffer.
long_writes_are_not_copied()
{
	serve
	mount_9p fragbuf $M
	dd if="$TMP/random" of=$M/out bs=50000 2>/dev/null
	cmp "$TMP/random" $EXPORT/out
	has_line "$POOLS" '^name=9p-tx .* hits=0 misses=0 '
	unmount_cleanly
}

sendfile()
{
	serve
	mount_9p fragbuf $M
	"$HERE/user_io" --sendfile "$TMP/random" $M/there
	"$HERE/user_io" --sendfile $M/there "$TMP/back"
	cmp "$TMP/random" $EXPORT/there
	cmp "$TMP/random" "$TMP/back"
	unmount_cleanly
}

# More writers than the connection has room for, on two mounts.
write_in_parallel()
{
	echo 3 >"$PARAMETERS/depth"
	mount_9p fragbuf $M
	mount_9p fragbuf ${M}2
	head -c 200001 "$TMP/random" >"$TMP/part"
	pids=
	for name in "$M/a" "$M/b" "$M/c" "$M/d" "${M}2/e" "${M}2/f"; do
		{ dd if="$TMP/part" of="$name" bs=70000 && dd if="$name" bs=1M | cmp "$TMP/part"; } &
		pids="$pids $!"
	done
	for pid in $pids; do
		wait "$pid"
	done
}

parallel_writers()
{
	serve
	write_in_parallel
	same "$(grep -c '^name=9p-rx ' "$POOLS")" 2
	fails grep '^name=9p-mrs-rx .* hits=[1-9]' "$POOLS"
	unmount_cleanly
}

through_registrations()
{
	needs "pages of less than 64 KiB" has_small_pages
	serve
	force_registration
	write_in_parallel
	same "$(grep -c '^name=9p-mrs-[rt]x .* replaced=0 hits=[1-9]' "$POOLS")" 4
	unmount_cleanly
}

# Kills a reader and a writer whose requests the server has not answered yet. The writes are
# part of the request, copied, and wrapped.
signal_in_io()
{
	serve
	cp "$TMP/random" $EXPORT/in
	for size in 1000 3000 60000; do
		mount_9p fragbuf $M noxattr
		exec 3<$M/in 4>$M/out
		stall 0
		dd bs=60000 of=/dev/null <&3 &
		reader=$!
		dd bs=$size if=/dev/zero >&4 &
		eventually outstanding 2
		kill -KILL $reader $!
		eventually outstanding 4
		kill -CONT "$(last_diod)"
		fails wait $reader
		fails wait $!
		exec 3<&- 4>&-
		dd if=$M/in bs=1M | cmp "$TMP/random"
		umount $M
	done
	unmount_cleanly
}

# depth_is_a_limit DEPTH: a server may have no more RECVs than depth, and a Tflush needs one of those.
depth_is_a_limit()
{
	serve
	echo "$1" >"$PARAMETERS/depth"
	mount_9p fragbuf $M
	stall 8
	for pid in $pids; do
		eventually is_waiting "$pid"
	done
	# The relay does not print a count of one.
	[ "$1" = 2 ] || eventually grep -qx "outstanding $(($1 - 1))" "$RELAY.out"
	# shellcheck disable=SC2086 # a list
	kill -KILL $pids
	eventually grep -qx "outstanding $1" "$RELAY.out"
	kill -CONT "$(last_diod)"
	for pid in $pids; do
		fails wait "$pid"
	done
	same "$(field "$RELAY.out" outstanding | sort -n | tail -n 1)" "$1"
	unmount_cleanly
}

# dropped_request DEPTH: the server answers only the Tflush. That leaves a RECV over, for the next
# request to use. Three such requests would use up the smallest depth if they kept their places.
dropped_request()
{
	serve
	echo "$1" >"$PARAMETERS/depth"
	mount_9p fragbuf $M
	cp "$TMP/random" $EXPORT/in
	exec 3<$M/in
	for _ in 1 2 3; do
		echo read-drop >"$TMP/fault"
		dd bs=5000 of=/dev/null <&3 &
		eventually [ ! -e "$TMP/fault" ]
		kill -KILL $!
		eventually is_gone $!
		eventually reply_buffers_out 1
	done
	exec 3<&-
	eventually reply_buffers_out 0
	dd if=$M/in bs=1M | cmp "$TMP/random"
	unmount_cleanly
}

idle_buffers_go_back()
{
	serve
	burst_of_six
	eventually grep -q '^name=9p-rx .* buffers=0 ' "$POOLS"
	write_and_read $M 1M
	unmount_cleanly
}

# writes_from_own_mappings DEPTH: each write faults on its payload, which takes another request
# on the same mount.
writes_from_own_mappings()
{
	serve
	echo "$1" >"$PARAMETERS/depth"
	mount_9p fragbuf $M
	pids=
	for name in a b c d; do
		cp "$TMP/random" $EXPORT/$name
		timeout -s KILL 60 "$HERE/user_io" --write-mapped $M/$name $M/$name.copy &
		pids="$pids $!"
	done
	for pid in $pids; do
		wait "$pid"
	done
	for name in a b c d; do
		cmp "$TMP/random" $EXPORT/$name.copy
	done
	unmount_cleanly
}

# Unlike an Rlerror, an Rerror is longer than the header of the Rread whose place it takes.
read_error_of_9p2000u()
{
	serve -s "$HERE/9p-dotu.sh"
	mount_9p fragbuf $M version=9p2000.u
	contains "$(dd if=$M/file of=/dev/null bs=5000 2>&1)" "quota exceeded"
	unmount_cleanly
}

# A killed writer's pages stay in the send queue, as the server has no RECV left for them.
server_takes_nothing()
{
	serve -r 2
	mount_9p fragbuf $M noxattr
	exec 4>$M/out
	kill -STOP "$(cat "$RELAY.pid")"
	eventually is_stopped "$(cat "$RELAY.pid")"
	stall 2
	for pid in $pids; do
		eventually is_waiting "$pid"
	done
	dmesg -c >/dev/null
	dd if=/dev/zero bs=60000 count=1 >&4 &
	eventually reply_buffers_out 3
	kill -KILL $!
	eventually is_gone $!
	contains "$(dmesg)" "connection lost: a request that was given up could not be ended"
	exec 4>&-
	unmount_cleanly
}

# bad_reply FAULT REASON
bad_reply()
{
	serve
	mount_9p fragbuf $M
	cp "$TMP/random" $EXPORT/in
	dmesg -c >/dev/null
	echo "$1" >"$TMP/fault"
	contains "$(dd if=$M/in of=/dev/null bs=5000 2>&1)" "Input/output error"
	contains "$(dmesg)" "connection lost: $2"
	fails cat $M/in
	unmount_cleanly
}

reply_too_long()
{
	needs "Linux 6.1" has_new_core
	bad_reply long "a reply is too long"
}

start_io()
{
	cp "$TMP/random" $EXPORT/in
	while cat $M/in >/dev/null; do :; done &
	reader=$!
	while dd if="$TMP/random" of=$M/out bs=10000 2>/dev/null; do :; done &
	writer=$!
	eventually grep -q 'name=9p-tx .* hits=[0-9][0-9]' "$POOLS"
}

io_has_failed()
{
	eventually is_gone "$reader"
	eventually is_gone "$writer"
	contains "$(cat $M/in 2>&1)" "Input/output error"
}

# server_killed diod|relay
server_killed()
{
	serve
	force_registration
	mount_9p fragbuf $M
	start_io
	if [ "$1" = diod ]; then
		kill -KILL "$(last_diod)"
	else
		kill -KILL "$(cat "$RELAY.pid")"
	fi
	io_has_failed
	unmount_cleanly
}

no_server()
{
	contains "$(mount_9p fragbuf $M 2>&1)" refused
	serve
	contains "$(mount_9p fragbuf $M port=5641 2>&1)" refused
	SERVER=server.invalid
	contains "$(mount_9p fragbuf $M 2>&1)" Invalid
	unmount_cleanly
}

device_removed()
{
	serve
	force_registration
	mount_9p fragbuf ${M}-idle
	mount_9p fragbuf $M
	start_io
	remove_first_device &
	deletion=$!
	io_has_failed
	# rxe cannot take a device from user space, so the relay has to go first.
	stop_server
	wait $deletion
	fails ls ${M}-idle
	unmount_cleanly
	add_first_device
}

# no_large_blocks 1|0. KASAN frees memory late, and that joins into blocks after the fragmenter has
# finished. So the debug kernel is also told to refuse every block of 64 KiB or more.
no_large_blocks()
{
	fragment_memory "$1"
	faults=$DEBUGFS/fail_page_alloc
	[ -d "$faults" ] || return 0
	echo 0 >"$faults/verbose"
	echo -1 >"$faults/times"
	echo $(($1 ? 4 : 1)) >"$faults/min-order"
	echo $((!$1)) >"$faults/ignore-gfp-wait"
	echo $((100 * $1)) >"$faults/probability"
}

fragmented_memory()
{
	needs "Linux 6.1" has_new_core
	needs "pages of less than 64 KiB" has_small_pages
	serve
	cp "$TMP/random" $EXPORT/in

	trap 'dmesg -n 5; no_large_blocks 0; clean_up' EXIT
	no_large_blocks 1
	# With memory to spare, their fragments would be of 256 KiB.
	echo Y >"$PARAMETERS/reserve"
	mount_9p fragbuf $M msize=1048576
	has_line "$POOLS" 'name=9p-tx .* min=1 .*frag_sizes=(4096|8192|16384|32768):'
	has_line "$POOLS" 'name=9p-rx .* min=2 .*frag_sizes=(4096|8192|16384|32768):'
	echo N >"$PARAMETERS/reserve"

	# The kernel's transport logs its failure with a stack trace, which is no fault of ours.
	dmesg -n 1
	contains "$(mount_9p rdma ${M}2 msize=1048576 2>&1)" "Cannot allocate memory"
	dmesg -n 5

	# Whoever insists on large fragments gets an error, and does not wait for ever.
	echo 1048576 >"$PARAMETERS/frag_size"
	fails mount_9p fragbuf ${M}2 msize=1048576
	contains "$(dmesg)" "no buffers for msize 1048576"
	echo 0 >"$PARAMETERS/frag_size"

	mount_9p fragbuf ${M}-cached $CACHED
	copy_and_compare /tree/include $M
	verify ${M}-cached --numjobs=3
	"$HERE/user_io" --sendfile $M/in $M/out
	cmp "$TMP/random" $EXPORT/out
	no_large_blocks 0
	unmount_cleanly
}

need_guest
need_modules
need_9p
command -v fio >/dev/null || skip_all "needs fio"
modprobe -q 9pnet_rdma
begin
check tree
check fio_verifies
check long_calls
check long_writes_are_not_copied
check sendfile
check parallel_writers
check through_registrations
check signal_in_io
check depth_is_a_limit 4
check depth_is_a_limit 2
check dropped_request 32
check dropped_request 1
check idle_buffers_go_back
check writes_from_own_mappings 2
check writes_from_own_mappings 3
check read_error_of_9p2000u
check server_takes_nothing
check bad_reply tag "a reply has an unknown tag"
check bad_reply runt "a reply is not as long"
check bad_reply cut "a reply is not as long"
check reply_too_long
check bad_reply giant ""
check bad_reply read-short "a reply does not hold the data"
check bad_reply read-long "a reply does not hold the data"
check server_killed diod
check server_killed relay
check no_server
check device_removed
check fragmented_memory
TEST='' check unloads
finish
