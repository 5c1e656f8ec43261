# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Kerberos: a realm in the server guest, and the tests of nfs.sh that use it.

REALM=FRAGBUF.TEST

# join_realm HOST
join_realm()
{
	hostname "$1"
	printf '%s\n' '127.0.0.1 localhost' "$SERVER server.test" "$CLIENT client.test" >/etc/hosts
	cat >/etc/krb5.conf <<-EOF
		[libdefaults]
		default_realm = $REALM
		dns_lookup_kdc = false
		[realms]
		$REALM = {
			kdc = $SERVER
			database_name = /tmp/principals
			key_stash_file = /tmp/stash
		}
		[domain_realm]
		.test = $REALM
	EOF
	mkdir -p /var/tmp /run
	modprobe -a cts rpcsec_gss_krb5
}

# In the server. Leaves the client's key in /tmp/client.keytab.
start_realm()
{
	syslogd -O /tmp/realm.log
	join_realm server.test
	kdb5_util create -s -P "$(head -c 15 /dev/urandom | base64)"
	kadmin.local <<-EOF
		addprinc -randkey nfs/server.test
		addprinc -randkey nfs/client.test
		ktadd -k /etc/krb5.keytab nfs/server.test
		ktadd -k /tmp/client.keytab nfs/client.test
	EOF
	krb5kdc
	rpc.svcgssd
	sed -i 's/(/(sec=sys:krb5:krb5i:krb5p,/' /etc/exports
	exportfs -r
}

start_gssd()
{
	needs CONFIG_RPCSEC_GSS_KRB5 modprobe rpcsec_gss_krb5
	[ ! -e /etc/krb5.keytab ] || return 0
	on_server 'start_realm >>/tmp/realm.log 2>&1' || { on_server cat /tmp/realm.log; false; }
	join_realm client.test
	on_server base64 /tmp/client.keytab | base64 -d >/etc/krb5.keytab
	mkdir /run/rpc_pipefs
	mount -t rpc_pipefs sunrpc /run/rpc_pipefs
	rpc.gssd -p /run/rpc_pipefs
}

# kerberos VERSION FLAVOUR. What is signed or encrypted travels whole, and has no Write chunk.
kerberos()
{
	start_gssd
	start "$1" "sec=$2"
	contains "$(grep " $M " /proc/mounts)" "sec=$2,"
	for len in 1 3701 4097 70002 1052675; do
		head -c "$len" "$DATA" >"$TMP/part"
		round_trip "$TMP/part"
	done
	dd if="$M/file" bs=70001 iflag=direct | cmp - "$TMP/part"
	same "$(ls "$M")" file

	if [ "$2" = krb5 ]; then
		has_used read_chunks write_chunks
		same "long_calls $(counter long_calls)" "long_calls 0"
	else
		has_used reply_chunks
		same "long_calls $(counter long_calls)" "long_calls $(counter read_chunks)"
		same "write_chunks $(counter write_chunks)" "write_chunks 0"
	fi
	same "connects $(counter connects)" "connects 1"
	end
}

# Calls are encrypted again, into new pages, for the next connection.
kerberos_interrupted()
{
	start_gssd
	interrupted 4.2 link_drop sec=krb5p
}
