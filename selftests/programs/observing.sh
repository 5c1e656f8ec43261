#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A client that stalls or leaks, as an administrator sees it, and the manual's recipes for that.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

STATS=$DEBUGFS/fragbuf/stats
CLIENT=fragbuf_careless
CONTROLS=/sys/module/$CLIENT/parameters
MINE="module=$CLIENT device=rxe9 id=[0-9a-f(_ptrval)]+"
HOARD='region=1 arena=1 slot=3 pool=1 buffer=1 io=3'

# On a device of its own, which a test may delete.
start_client()
{
	trap stop_client EXIT
	rdma link add rxe9 type rxe netdev d9
	eventually grep -q ACTIVE /sys/class/infiniband/rxe9/ports/1/state
	modprobe $CLIENT device=rxe9
	dmesg -c >/dev/null
}

stop_client()
{
	[ ! -d /sys/module/$CLIENT ] || rmmod $CLIENT
	[ ! -e /sys/class/infiniband/rxe9 ] || rdma link delete rxe9
}

client()
{
	for step; do
		echo "$step" >$CONTROLS/step || return
	done
}

rkey()
{
	printf '%#x' "$(cat $CONTROLS/rkey)"
}

# recipe NAME: leaves what it has printed in $TMP/out.
recipe()
{
	sh -e "$HERE/examples/recipes/$1" >"$TMP/out"
}

# age_of STATE
age_of()
{
	sed -n "s/^kind=io module=$CLIENT .* state=$1 age_ms=\([0-9]*\).*/\1/p" $DEBUGFS/fragbuf/objects
}

objects_are_listed()
{
	start_client
	client hoard post
	cat $DEBUGFS/fragbuf/objects >"$TMP/out"
	has_line "$TMP/out" "^kind=io $MINE state=posted age_ms=[0-9]+ len=1000 .*live=1 keys=$(rkey)$"
	same "$(grep -Ec "^kind=io $MINE state=empty .* keys=-$" "$TMP/out")" 4
	has_line "$TMP/out" "^kind=region $MINE state=mapped age_ms=[0-9]+ len=1000 "
	has_line "$TMP/out" "^kind=arena $MINE state=lending age_ms=[0-9]+ slots=8 out=3$"
	has_line $DEBUGFS/fragbuf/pools "^name=hoard device=rxe9 .* module=$CLIENT$"

	rmmod $CLIENT
	fails grep $CLIENT $DEBUGFS/fragbuf/objects $DEBUGFS/fragbuf/pools
	same "$(dmesg | grep fragbuf:)" ""
}

age_starts_with_the_state()
{
	start_client
	sleep 1
	client post
	before=$(age_of posted)
	same $(($(age_of empty) - before >= 900)) 1
	sleep 0.3
	same $(($(age_of posted) - before >= 280)) 1
}

# Three I/Os for 64 MiB have a table entry of at least 16 bytes for each page.
bytes_include_ios_and_mrs()
{
	before=$(field $STATS bytes)
	start_client
	held=$(field $STATS bytes)
	client hoard
	same $(($(field $STATS bytes) - held > 3 * 16 * (64 << 20) / $(page_size) + 65536)) 1
	held=$(field $STATS bytes)
	client spare
	same $(($(field $STATS bytes) - held >= 256 * 64)) 1
	rmmod $CLIENT
	eventually sh -c "grep -qx 'bytes $before' $STATS"
}

# cause NAME NUMBER: how often that errno has been counted. Not every kernel knows the names.
cause()
{
	count=$(field $STATS failure_causes | tr , '\n' | sed -n -e "s/^-$1://p" -e "s/^-$2://p")
	echo "${count:-0}"
}

failures_are_the_callers()
{
	start_client
	before=$(field $STATS failures) again=$(cause EAGAIN 11)
	client post read
	same "$(field $STATS failures)" "$before"
	fails client post
	same "$(field $STATS failures) $(cause EAGAIN 11)" "$((before + 1)) $((again + 1))"
}

removal_names_the_holder_once()
{
	start_client
	client hoard post
	rdma link delete rxe9
	eventually sh -c 'dmesg | grep -q "fragbuf: "'
	has_line $DEBUGFS/fragbuf/objects "^kind=arena $MINE "
	rmmod $CLIENT
	same "$(dmesg | sed -n 's/.*fragbuf: //p' | grep -v 'destroyed with')" \
		"rxe9 has gone, and $CLIENT still holds: $HOARD"
	eventually nothing_is_held
}

unloading_names_the_holder()
{
	needs "a kernel without kmemleak, as this leaks" test ! -e $DEBUGFS/kmemleak
	start_client
	client hoard forget
	rmmod $CLIENT
	has_line $DEBUGFS/fragbuf/objects "^kind=arena $MINE "
	rmmod fragbuf_cases fragbuf_test fragbuf
	rdma link delete rxe9
	modprobe -a fragbuf_test fragbuf_cases
	same "$(dmesg | sed -n 's/.*fragbuf: //p')" "unloading from rxe9, and $CLIENT still holds: $HOARD"
}

a_mount_hangs()
{
	start_client
	client hoard post
	fails client post
	recipe hang
	has_line "$TMP/out" "kind=io $MINE state=posted .* keys=$(rkey)$"
	has_line "$TMP/out" "name=requests .* idle=0 .*failures=1 "
	fails grep state=empty "$TMP/out"

	client reply
	recipe hang
	fails grep -e state=posted -e name=requests "$TMP/out"
}

memory_grows()
{
	start_client
	recipe memory
	mv "$TMP/out" "$TMP/before"
	client hoard
	recipe memory
	grep -vxFf "$TMP/before" "$TMP/out" >"$TMP/grown"
	for line in '^bytes ' "^ *5 kind=io module=$CLIENT" "^ *1 kind=region module=$CLIENT" \
		    "^ *1 kind=arena module=$CLIENT" "name=hoard .* buffers=1 idle=0 .*bytes=65536 "; do
		has_line "$TMP/grown" "$line"
	done
}

# The peer reads once in time, and once after it has ended the key. It prints keys in its own way.
remote_access_error()
{
	start_client
	recipe keys-record
	client post read reply
	fails client read
	# On Linux 5.10 a READ that Soft-RoCE refuses is only flushed.
	case $(uname -r) in
	5.10.*) dmesg | grep -Eq 'the peer says: (remote access error|WR flushed)' ;;
	*) dmesg | grep -q 'the peer says: remote access error' ;;
	esac
	RKEY=$(printf '0x%08X' "$(rkey)") recipe keys-find

	same "$(sed 's/.* fragbuf_\([a-z_]*\): .*/\1/' "$TMP/out" | xargs)" \
		"register key_live key_invalidated deregister"
	same "$(grep -c " rkey=$(rkey) len=1000 .* device=rxe9 pool=requests$" "$TMP/out")" 4
	fails test -e /sys/kernel/tracing/instances/keys
}

need_guest
need_modules
ip link add d9 type dummy
ip link set d9 up
ip address add 203.0.113.9/24 dev d9
begin
check objects_are_listed
check age_starts_with_the_state
check bytes_include_ios_and_mrs
check failures_are_the_callers
check removal_names_the_holder_once
check a_mount_hangs
check memory_grows
check remote_access_error
check unloading_names_the_holder
ip link delete d9
finish
