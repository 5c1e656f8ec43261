#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: demo.sh BYTES SIZE FRAG-SIZE DEVICE
# Moves that much of /dev/vda through each path of the hooks, and prints each digest.
set -eu
# shellcheck disable=SC3040 # busybox has it
set -o pipefail

bytes=$1
cd /sys/kernel/debug/fragbuf_test
modprobe -q virtio_blk || true
echo "$4" >device
if ! { echo "$2" >size && echo "$3" >frag_size; } 2>/dev/null; then
	cat error
	exit 1
fi

# The hooks keep what arrives in memory, so a large file goes 64 MiB at a time.
move()
{
	: >data
	for first in $(seq 0 64 $(((bytes - 1) / 1048576))); do
		dd if=/dev/vda of=/tmp/part bs=1M skip="$first" count=64 2>/dev/null
		left=$((bytes - first * 1048576))
		[ $left -ge 67108864 ] || truncate -s $left /tmp/part
		dd if=/tmp/part of=data bs=64M 2>/dev/null || { cat error >&2; return 1; }
		cat geometry >>/tmp/geometry
		dd if=data bs=1M 2>/dev/null
	done
}

echo "Buffers of $(cat size) bytes in fragments of $(cat frag_size), on $(cat device), Linux $(uname -r)"
for path in send read write io-read io-write; do
	echo $path >path
	: >/tmp/geometry
	digest=$(move | sha256sum)
	awk -v path=$path '
		{ sum[$1] += $2; if ($2 > most[$1]) most[$1] = $2 }
		END {
			printf "%-9s %d messages, %d registrations; fragments %d -> %d; SGEs %d -> %d\n",
			       path ":", sum["messages"], sum["registrations"], most["source_frags"],
			       most["sink_frags"], most["source_sges"], most["sink_sges"]
		}' /tmp/geometry
	echo "digest $path ${digest%% *}"
done
