# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034 # the programs use these
# The links between the two guests, and the client's side of them. Needs lib.sh.

SERVER=203.0.113.1 CLIENT=203.0.113.2
SERVER6=2001:db8::1 CLIENT6=2001:db8::2
# On the second link, which stays up when a test cuts the first.
CONTROL=203.0.113.129 CONTROL_PORT=2323
PORT=20049 RELAY_PORT=20050
EXPORT=/srv
TRANSPORT=rpcrdma_fragbuf

add_rxe()
{
	rdma link add rxe0 type rxe netdev eth0
}

# bring_up_links ADDRESS ADDRESS6 CONTROL-ADDRESS: and moves rxe0 to the first.
bring_up_links()
{
	modprobe -q virtio_net || true
	eventually test -e /sys/class/net/eth1
	rdma link delete rxe0
	ip link set eth0 mtu 9000
	ip address add "$1/25" dev eth0
	if [ -d /proc/sys/net/ipv6 ]; then
		echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
		echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down
		ip address add "$2/64" dev eth0
	fi
	ip link set eth0 up
	ip address add "$3/25" dev eth1
	ip link set eth1 up
	add_rxe
}

# cut_off PEER: what this guest sends there is lost. Taking the link down would not do, as
# Soft-RoCE never again answers a connection request once it has lacked a route.
cut_off()
{
	arp -i eth0 -s "$1" 02:00:00:00:00:00
}

rejoin()
{
	arp -i eth0 -d "$1" 2>/dev/null || true
}

# on_server COMMAND...: a line of shell, which may call the functions of nfs-server.sh.
on_server()
{
	answer=$(echo "$*" | nc $CONTROL $CONTROL_PORT) || return
	printf %s "${answer%status *}"
	[ "${answer##*status }" = 0 ]
}

join_server()
{
	bring_up_links $CLIENT $CLIENT6 203.0.113.130
	modprobe -q -a nfsv3 nfsv4 || true
	eventually on_server true 2>/dev/null
}

# mount_any VERSION DIR [OPTION,...]: over whichever module serves proto=rdma.
mount_any()
{
	mkdir -p "$2"
	if [ "$1" = 3 ]; then
		set -- "$EXPORT" "$2" "vers=3,nolock,mountproto=tcp${3:+,$3}"
	else
		set -- / "$2" "vers=$1,clientaddr=$CLIENT${3:+,$3}"
	fi
	mount -t nfs -o "proto=rdma,port=$PORT,$3" "$SERVER:$1" "$2"
}

# The fields of an "xprt: rdma" line.
XPRT_FIELDS='port binds connects connect_time idle_time sends replies bad_xids in_flight backlog'
XPRT_FIELDS="$XPRT_FIELDS read_segments write_segments reply_segments offered written copied_out"
XPRT_FIELDS="$XPRT_FIELDS copied_in allocated refused bad_replies long_calls recovered_mrs"
XPRT_FIELDS="$XPRT_FIELDS orphaned_mrs allocated_mrs local_invalidations waits unused"

# counters_of DIR: as lines of "NAME VALUE", its "xprt:" line, and the sample's file for that port.
counters_of()
{
	# shellcheck disable=SC2046 # there may be none
	awk -v dir="$1" -v names="$XPRT_FIELDS" '
		$1 == "device" { wanted = $5 == dir }
		wanted && $1 == "xprt:" && $2 == "rdma" && NF == 2 + split(names, name) {
			for (i = 3; i <= NF; i++)
				print name[i - 2], $i
			port = $3
		}
		$1 == "port" { ours = $2 == port; next }
		ours' /proc/self/mountstats $(set -- "$DEBUGFS/$TRANSPORT"/*; [ ! -e "$1" ] || echo "$@")
}

# is_ours DIR: neither TCP nor the kernel's own transport has a file under the sample's name.
is_ours()
{
	contains "$(counters_of "$1")" remote_invalidations
}

mount_nfs()
{
	mount_any "$@"
	is_ours "$2"
}

# mount_with MODULE VERSION DIR [OPTION,...]: fails unless that module serves the mount.
mount_with()
{
	if [ "$1" = $TRANSPORT ]; then
		mount_nfs "$2" "$3" "${4-}"
	else
		mount_any "$2" "$3" "${4-}"
		# xprtrdma shows no local port.
		same "$(counters_of "$3" | sed -n 's/^port //p')" 0
	fi
}

rpcrdma_is_unused()
{
	! rdma resource show qp | grep -q 'type RC'
}

# Puts the sample in the place of rpcrdma's client, in a guest that is its own server.
load_beside_nfsd()
{
	eventually rpcrdma_is_unused && modprobe rpcfb_make_way && modprobe $TRANSPORT &&
		rmmod rpcfb_make_way
}

# digests DIR: one for all the files in there, with their names.
digests()
{
	(cd "$1" && find . -type f -exec sha256sum {} + | sort | sha256sum | cut -d ' ' -f 1)
}
