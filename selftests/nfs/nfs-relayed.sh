# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The tests of nfs.sh whose server is relay.c, which is unusual or misbehaves.

# The relay says nothing while connecting, invalidates no key, and grants two credits.
start_relayed()
{
	start 3 "port=$RELAY_PORT,noacl,rsize=32768,wsize=32768"
	head -c 65536 "$DATA" >"$TMP/part"
	cp "$TMP/part" "$M/file"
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
	same "$(ls "$M")" file
	same "$(counter remote_invalidations)" 0
	same "$(on_server 'grep outstanding /tmp/relay.log | sort -u')" "outstanding 2"
	fails relay_logged 'too long'
	# The ten WRITEs of the last file had to queue for those two credits.
	has_used batched
	end
}

# Two READs at once. The relay sends rubbish for data with a reply that it spoils.
read_with_fault()
{
	on_server "echo $1 >/tmp/fault"
	dd if="$M/file" of="$TMP/read" bs=64K count=1 iflag=direct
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
	bad_reply other-key "a reply invalidated a key that is not its call's"
	end 5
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

# RDMA_ERROR says that the call cannot succeed, so it is not sent again.
error_reply()
{
	start_relayed
	on_server "echo error >/tmp/fault"
	contains "$(dd if="$M/file" of="$TMP/read" bs=32K count=1 iflag=direct 2>&1)" "Input/output error"
	on_server rm /tmp/fault
	same "$(on_server grep -c spoilt /tmp/relay.log)" 1
	cmp "$M/file" "$TMP/part"
	same "connects $(counter connects)" "connects 1"
	end
}

no_credit()
{
	start_relayed
	read_with_fault no-credit
	relay_logged 'spoilt no-credit'
	cmp "$TMP/read" "$TMP/part"
	same "connects $(counter connects)" "connects 1"
	end
}

# As illumos does, it refuses a Write chunk that has no room for the padding, and writes that.
server_pads()
{
	start_relayed
	on_server "echo pad >/tmp/fault"
	for len in 4097 8190 32767; do
		dd if="$M/file" of="$TMP/read" bs=$len iflag=direct
		cmp "$TMP/read" "$TMP/part"
	done
	relay_logged padded
	end
}

# The relay refuses a chunk of more segments, so with short MRs a READ or WRITE is less than 1 MiB.
sixteen_segments()
{
	echo 61440 >"$MR_LEN"
	start 3 "port=$RELAY_PORT,noacl"
	head -c 1048576 "$DATA" >"$TMP/part"
	dd if="$TMP/part" of="$M/file" bs=1M oflag=direct
	server_has file "$TMP/part"
	dd if="$M/file" bs=1M count=1 iflag=direct | cmp - "$TMP/part"
	exceeds write_segments 16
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

# The connection lives until the server uses a key, and then the device refuses the WRITE.
killed_with_keys()
{
	start_relayed
	# Too many for the listing to come inline.
	on_server "cd $EXPORT; touch \$(seq 10 39)"
	kill_while_stalled stall-readdir ls "$M"
	fails logged 'ends: '
	on_server rm /tmp/fault
	eventually relay_logged 'late reply'
	relay_logged 'late reply failed'
	same "$(cd "$M" && echo *)" "$(seq -s ' ' 10 39) file"
	end
}

killed_with_unused_keys()
{
	start_relayed
	kill_while_stalled stall-and-refuse ls "$M"
	on_server rm /tmp/fault
	eventually relay_logged 'late reply'
	relay_logged 'late reply sent'
	same "$(ls "$M")" file
	round_trip "$TMP/part"
	same "connects $(counter connects)" "connects 1"
	end
}

# They need more MRs than a connection starts with, and no reply comes to say when there are.
reads_to_a_stopped_server()
{
	start_relayed
	head -c $((30 * 32768)) "$DATA" >"$TMP/part"
	cp "$TMP/part" "$M/file"
	on_server "echo stall-read >/tmp/fault"
	dd if="$M/file" of="$TMP/read" bs=960K count=1 iflag=direct &
	eventually exceeds write_chunks 29
	same "connects $(counter connects)" "connects 1"
	on_server rm /tmp/fault
	wait $!
	cmp "$TMP/read" "$TMP/part"
	end
}

# Two killed calls hold both of the relay's credits, so a third call needs a new connection.
killed_with_every_credit()
{
	start_relayed
	kill_while_stalled stall-lookup stat "$M/missing"
	sends=$(counter sends)
	stat -f "$M" &
	eventually exceeds sends "$sends"
	kill -KILL $!
	fails wait $!
	timeout 20 stat -f "$M"
	logged 'ends: abandoned calls hold every credit'
	on_server rm /tmp/fault
	round_trip "$TMP/part"
	end
}

# The late reply is no unknown XID, and it returns the credit.
killed_without_keys()
{
	start_relayed
	kill_while_stalled stall-lookup stat "$M/missing"
	on_server rm /tmp/fault
	eventually relay_logged 'late reply'
	relay_logged 'late reply sent'
	round_trip "$TMP/part"
	fails logged abandoned
	end
}
