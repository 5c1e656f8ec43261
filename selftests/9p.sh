#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The 9P sample: real file I/O, a server that misbehaves, and a device that goes away.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/9p-lib.sh
. "$HERE/9p-lib.sh"

M=/mnt/9p
PARAMETERS=/sys/module/9pnet_fragbuf/parameters
POOLS=$DEBUGFS/fragbuf/pools

# Before 6.1, the 9P core itself allocates msize for every request and reply.
OLD_CORE=$(uname -r | grep '^5\.')

# Under the sanitizers a request takes twenty times as long.
TREE=/tree FIO_SIZE=1M
[ ! -e $DEBUGFS/kmemleak ] || TREE=/tree/include FIO_SIZE=256K

clean_up()
{
	grep ' 9p ' /proc/mounts | while read -r _ dir _; do
		umount "$dir"
	done
	stop_server
	rm -rf "${EXPORT:?}"/* "$TMP/fault"
	echo 0 >$PARAMETERS/frag_size
	echo 16 >$PARAMETERS/max_sge
	echo 32 >$PARAMETERS/depth
}

# Each test has a server of its own, and leaves nothing of fragbuf's behind.
serve()
{
	trap clean_up EXIT
	FAULT_FILE=$TMP/fault start_server
}

unmount_cleanly()
{
	clean_up
	same "$(cat $POOLS)" ""
	nothing_is_held
}

# Makes every long message go through an MR.
force_registration()
{
	echo 4096 >$PARAMETERS/frag_size
	echo 1 >$PARAMETERS/max_sge
}

# verify DIR FIO-OPTION...
verify()
{
	dir=$1
	shift
	fio --name=verify --directory="$dir" --size=$FIO_SIZE --rw=randwrite --bsrange=4k-128k \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0 --fallocate=none \
		--end_fsync=1 --thread --unlink=1 --output="$TMP/fio.out" "$@" || {
		cat "$TMP/fio.out"
		return 1
	}
}

tree()
{
	serve
	mount_9p fragbuf $M
	copy_and_compare $TREE $M
	same "$(cd $M/copy && find . | sort)" "$(cd $TREE && find . | sort)"
	contains "$(cat $M/nothing 2>&1)" "No such file"
	unmount_cleanly
}

fio_verifies()
{
	serve
	mount_9p fragbuf $M "$(cache_options)"
	verify $M --ioengine=psync
	verify $M --ioengine=psync --direct=1
	verify $M --ioengine=mmap
	unmount_cleanly
}

# One system call takes many requests, so its iterator has to advance by just what each has moved.
long_calls()
{
	serve
	mount_9p fragbuf $M
	dd if="$TMP/random" of=$M/long bs=1M 2>/dev/null
	cmp "$TMP/random" $EXPORT/long
	dd if=$M/long of="$TMP/back" bs=1M count=1 2>/dev/null
	cmp "$TMP/random" "$TMP/back"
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
	echo 2 >$PARAMETERS/depth
	mount_9p fragbuf $M
	mount_9p fragbuf ${M}2
	pids=
	for name in "$M/a" "$M/b" "$M/c" "$M/d" "${M}2/e" "${M}2/f"; do
		{ dd if="$TMP/random" of="$name" bs=100000 && cmp "$TMP/random" "$name"; } &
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
	same "$(grep -c '^name=9p-rx ' $POOLS) $(grep -c kind=mrs $POOLS)" "1 0"
	unmount_cleanly
}

through_registrations()
{
	serve
	force_registration
	write_in_parallel
	if [ "$(page_size)" -lt 65536 ]; then
		same "$(grep -c 'name=9p-mrs .* replaced=0 hits=[1-9][0-9]' $POOLS)" 2
	fi
	unmount_cleanly
}

is_waiting_in_9p()
{
	grep -q '^State:.*D' "/proc/$1/status"
}

# Kills a reader and a writer whose requests the server has not answered yet.
signal_in_io()
{
	serve
	mount_9p fragbuf $M
	cp "$TMP/random" $EXPORT/in
	for round in 1 2 3; do
		exec 3<$M/in 4>$M/out
		kill -STOP "$(last_diod)"
		dd bs=60000 of=/dev/null <&3 &
		reader=$!
		dd bs=$((round * 1000)) if=/dev/zero >&4 &
		eventually is_waiting_in_9p $reader
		eventually is_waiting_in_9p $!
		kill -KILL $reader $!
		sleep 0.2
		kill -CONT "$(last_diod)"
		fails wait $reader
		fails wait $!
		exec 3<&- 4>&-
		cmp "$TMP/random" $M/in
	done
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

start_io()
{
	cp "$TMP/random" $EXPORT/in
	while cat $M/in >/dev/null; do :; done &
	reader=$!
	while cp "$TMP/random" $M/out; do :; done &
	writer=$!
	eventually grep -q 'name=9p-tx .* hits=[0-9][0-9]' $POOLS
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
	rdma link delete rxe0 &
	deletion=$!
	io_has_failed
	# rxe cannot take a device from user space, so the relay has to go first.
	stop_server
	wait $deletion
	fails ls ${M}-idle
	unmount_cleanly
	rdma link add rxe0 type rxe netdev d0
}

# once_fragmented COMMAND...: what the kernel frees meanwhile may form a large block, so this
# takes those too and tries again.
once_fragmented()
{
	for _ in $(seq 30); do
		# The 9P core keeps spare buffers of msize in a slab cache.
		for shrink in /sys/kernel/slab/*/shrink; do
			echo 1 >"$shrink"
		done
		fragment_memory 1
		if "$@"; then
			return
		fi
	done
	fail "never so: $*; free blocks: $(cat /proc/buddyinfo)"
}

kernel_transport_fails()
{
	contains "$(cat ${M}-rdma/in 2>&1 >/dev/null)" "Cannot allocate memory"
}

# The first mount fills the pools' reserves, which serve whenever one request is under way.
mounts_on_small_fragments()
{
	mount_9p fragbuf $M || exit
	has_line $POOLS 'name=9p-tx .*frag_sizes=(4096|8192|16384|32768):' &&
		has_line $POOLS 'name=9p-rx .*frag_sizes=(4096|8192|16384|32768):' && return
	umount $M
	return 1
}

fragmented_memory()
{
	serve
	mount_9p rdma ${M}-rdma
	options=$(cache_options)
	cp "$TMP/random" $EXPORT/in

	trap 'dmesg -n 5; fragment_memory 0; clean_up' EXIT
	# The kernel's transport logs its failure with a stack trace, which is no fault of ours.
	dmesg -n 1
	once_fragmented kernel_transport_fails
	dmesg -n 5

	once_fragmented mounts_on_small_fragments
	mount_9p fragbuf ${M}-cached "$options"
	copy_and_compare /tree/include $M
	verify ${M}-cached --ioengine=psync --numjobs=3
	verify ${M}-cached --ioengine=psync --direct=1 --numjobs=3
	verify ${M}-cached --ioengine=mmap
	"$HERE/user_io" --sendfile $M/in $M/out
	cmp "$TMP/random" $EXPORT/out
	fragment_memory 0
	unmount_cleanly
}

unloads()
{
	rmmod 9pnet_fragbuf
}

need_guest
need_modules
{ [ -x "$HERE/9p-relay" ] && command -v diod && command -v fio; } >/dev/null ||
	skip_all "needs librdmacm, diod and fio"
modprobe -q -a 9p 9pnet_rdma
modprobe 9pnet_fragbuf || skip_all "needs 9pnet_fragbuf"
head -c 400001 /dev/urandom >"$TMP/random"
begin
check tree
check fio_verifies
check long_calls
check sendfile
check parallel_writers
check through_registrations
check signal_in_io
check bad_reply tag "a reply has an unknown tag"
check bad_reply runt "a reply is not as long"
check bad_reply cut "a reply is not as long"
[ "$OLD_CORE" ] || check bad_reply long "a reply is too long"
check bad_reply giant ""
check bad_reply read-short "a reply does not hold the data"
check bad_reply read-long "a reply does not hold the data"
check server_killed diod
check server_killed relay
check no_server
check device_removed
[ "$OLD_CORE" ] || [ "$(page_size)" -ge 65536 ] || check fragmented_memory
TEST='' check unloads
finish
