#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: report.sh DEVICE
# Moves data through the hooks on one RDMA device, and prints a report. In a clone it also runs the
# cases that are safe on any machine, and the benchmark.
# Needs root, and a build with FRAGBUF_BENCH=y in the folder above this one.
set -u

here=$(cd "$(dirname "$0")" && pwd)
loaded='' status=0

die()
{
	echo "fragbuf: $*" >&2
	exit 2
}

device=${1-}
sysfs=/sys/class/infiniband/$device
[ -e "$sysfs/node_type" ] ||
	die "name an RDMA device with DEVICE=; this machine has: $(cd /sys/class/infiniband && echo *)"
[ "$(id -u)" = 0 ] || die "this loads modules, so it needs root"
[ ! -d /sys/module/fragbuf ] || die "fragbuf is loaded; unload it, so that this build is the one tested"

# load FILE
load()
{
	# shellcheck disable=SC2046 # a list
	modprobe -qa $(modinfo -F depends "$1" | tr , '\n' | grep -v '^fragbuf')
	insmod "$1" || die "$1 does not load; the kernel's log says why"
	loaded="$(basename "$1" .ko) $loaded"
}

# fact NAME COMMAND...
fact()
{
	printf '%-12s %s\n' "$1" "$(shift; "$@" 2>/dev/null | head -n 1)"
}

# moves NAME: the test file through the hooks, as they are set.
moves()
{
	if dd if="$tests" of=$hooks/data bs=16M 2>/dev/null && cmp -s "$tests" $hooks/data; then
		fact "$1" echo "the right bytes"
	else
		fact "$1" echo "FAILED $(cat $hooks/error)"
		return 1
	fi
}

log_length=$(dmesg | wc -l)
tests=$(mktemp)
trap '[ -z "$loaded" ] || rmmod $loaded; rm -f "$tests"' EXIT
load "$here/../fragbuf.ko"
load "$here/hooks/fragbuf_test.ko"

echo "== Machine"
fact fragbuf cat /sys/module/fragbuf/version
fact stack modinfo -F rdma_stack "$here/../fragbuf.ko"
fact kernel uname -rm
fact processor sed -n 's/^model name.*: //p' /proc/cpuinfo
fact CPUs nproc
fact device echo "$device"
fact driver basename "$(readlink "$sysfs/device/driver")"
fact PCI grep PCI_ID "$sysfs/device/uevent"
fact firmware cat "$sysfs/fw_ver"
fact link cat "$sysfs/ports/1/link_layer"
fact state cat "$sysfs/ports/1/state"
fact IOMMU cat "$sysfs/device/iommu_group/type"
fact options sh -c "tr ' ' '\n' </proc/cmdline | grep -E 'iommu|swiotlb|init_on' | xargs"

printf '\n== Hooks\n'
hooks=/sys/kernel/debug/fragbuf_test
head -c 3000000 /dev/urandom >"$tests"
echo "$device" >$hooks/device
echo 1M >$hooks/size
for path in send read write io-read io-write region-read region-write; do
	echo $path >$hooks/path
	moves $path || status=1
done

# Two pages of a size get that size, if the device claims to have it. A wrong one is only read
# through, and fails no report: the library would not have chosen it.
printf '\n== MR page sizes\n'
large_pages=/sys/module/fragbuf/parameters/large_pages
echo force >$large_pages
echo read >$hooks/path
for kib in 8 16 32 64 128 256 512 1024 2048; do
	head -c $((2 * kib * 1024)) /dev/urandom >"$tests"
	echo $((2 * kib))K >$hooks/size
	echo $((2 * kib < 2048 ? 2 * kib : 2048))K >$hooks/frag_size
	result=$(moves ${kib}K)
	case $(sed -n 's/^page_size //p' $hooks/geometry) in
	$((kib * 1024))) echo "$result" ;;
	0) fact ${kib}K echo "not tried: $(cat $hooks/error)" ;;
	*) fact ${kib}K echo "not tried: no such pages, or no MR for two of them" ;;
	esac
done
echo auto >$large_pages

# The packages have only the hooks.
if [ -e "$here/fragbuf_cases.ko" ]; then
	load "$here/fragbuf_cases.ko"
	printf '\n== Tests\n'
	FRAGBUF_GUEST=0 DEVICES=$device "$here/kselftest_install/run_kselftest.sh" cases.sh \
		>"$tests" || status=1
	grep -E '^ *(not ok|#) |# SKIP' "$tests" | grep -vE '# Subtest: | took [0-9]+ s$'
	passed=$(grep '^  ok ' "$tests" | grep -v '# SKIP' | grep -c " $device\$")
	[ "$passed" -gt 0 ] || status=1
	echo "$passed passed on $device, $(grep -c '^  not ok ' "$tests") failed"

	printf '\n== Benchmark\n'
	"$here/bench/run.sh" "$device" || status=1
fi

printf '\n== Kernel log\n'
dmesg | tail -n "+$((log_length + 1))" | grep -E -A 30 'WARNING:|BUG:' && status=1
exit $status
