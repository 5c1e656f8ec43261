#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: run.sh DEVICE [PART...]
# Measures a device of this machine. Needs root, fragbuf loaded, and fragbuf_bench.ko from
# "make FRAGBUF_BENCH=y". The parts "buffers", "io" and "mrs" give each row's cheapest batch;
# "times" and "choice" give medians of alternating batches, hot and cold. CACHE_MIB is how much is
# read to make the caches cold: twice their size, or 0 for no cold rows.
set -eu

[ $# -gt 0 ] || { sed -n 's/^# usage/usage/p' "$0" >&2; exit 2; }
device=$1
shift
[ $# -gt 0 ] || set -- buffers io mrs times choice

module=$(dirname "$0")/fragbuf_bench.ko
insmod "$module" "device=$device" "cache_mib=${CACHE_MIB:-64}"
trap 'rmmod fragbuf_bench' EXIT
for part; do
	case $part in
	times | choice) columns='share quartiles' ;;
	*) columns='  share' ;;
	esac
	[ "$columns" = "${printed-}" ] ||
		printf '%-44s %9s %9s %-13s %s target\n' "${UNIT:-Nanoseconds}" fragbuf baseline '' "$columns"
	printed=$columns
	cat "/sys/kernel/debug/fragbuf_bench/$part"
done
