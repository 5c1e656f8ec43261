#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: run.sh DEVICE [PART...]
# Measures a device of this machine; the parts are "buffers", "io" and "mrs". Needs root,
# fragbuf loaded, and fragbuf_bench.ko from "make FRAGBUF_BENCH=y".
set -eu

[ $# -gt 0 ] || { sed -n 's/^# usage/usage/p' "$0" >&2; exit 2; }
device=$1
shift
[ $# -gt 0 ] || set -- buffers io mrs

module=$(dirname "$0")/fragbuf_bench.ko
insmod "$module" "device=$device"
trap 'rmmod fragbuf_bench' EXIT
printf '%-44s %9s %9s %-13s %7s %5s\n' "${UNIT:-Nanoseconds}" fragbuf baseline '' share target
for part; do
	cat "/sys/kernel/debug/fragbuf_bench/$part"
done
