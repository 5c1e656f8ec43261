#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: bench.sh SET-UP
# Runs the benchmark on the test adapter.
set -eu

modprobe -a fragbuf fragbuf_adapter
echo mlx5 >/sys/kernel/debug/fragbuf_adapter/adapter
if [ "$1" = lazy ] && ! grep -qx DMA-FQ /sys/class/infiniband/edu0/device/iommu_group/type; then
	echo "This kernel does not say that its IOMMU is lazy."
	exit 1
fi
cp /lib/modules/*/extra/fragbuf_bench.ko /bench
/bench/run.sh edu0
# The test adapter makes an MR too easily to stand for a driver.
[ "$1$ROWS" != direct ] || ROWS='from an MR pool' /bench/run.sh rxe0 | tail -n +2
