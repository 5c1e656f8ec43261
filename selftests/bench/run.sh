#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: run.sh DEVICE
# Measures a device of this machine. Needs root, fragbuf loaded, and fragbuf_bench.ko from
# "make FRAGBUF_BENCH=y".
#
# ROWS='TEXT|TEXT'  only the rows whose names have one of these
# CACHE_MIB=N       how much is read to make the caches cold: twice their size, or 0 for no cold rows
# COUNTED=y         the clock counts instructions
set -eu

[ $# = 1 ] || { sed -n 's/^# usage/usage/p' "$0" >&2; exit 2; }

insmod "$(dirname "$0")/fragbuf_bench.ko" "device=$1" "cache_mib=${CACHE_MIB:-64}" "counted=${COUNTED:-n}"
trap 'rmmod fragbuf_bench' EXIT
printf %s "${ROWS-}" >/sys/module/fragbuf_bench/parameters/rows
rows=$(cat /sys/kernel/debug/fragbuf_bench/rows)
[ -n "$rows" ] || { echo "fragbuf: no row's name has '${ROWS-}'" >&2; exit 1; }
printf '%s\n' "$rows"
