#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Clients that were compiled with other headers are refused, and told why.
set -e
# shellcheck source=selftests/lib.sh
. /selftests/lib.sh

for name in released grown; do
	dmesg -c >/dev/null
	fails modprobe $name
	[ ! -e /sys/module/$name ]
	dmesg | grep "$name: .*_so_rebuild_client"
done
modprobe fragbuf_minimal
