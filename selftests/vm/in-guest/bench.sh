#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: bench.sh SET-UP
# Runs the benchmark on the test adapter, or on the mlx5 model.
set -eu

modprobe -a fragbuf fragbuf_adapter
device=mlx5_0
if [ "${1#mlx5-}" = "$1" ]; then
	device=edu0
	echo mlx5 >/sys/kernel/debug/fragbuf_adapter/adapter
fi
if [ "${1#mlx5-}" = lazy ] && ! grep -qx DMA-FQ /sys/class/infiniband/$device/device/iommu_group/type; then
	echo "This kernel does not say that its IOMMU is lazy."
	exit 1
fi
cp /lib/modules/*/extra/fragbuf_bench.ko /bench
/bench/run.sh $device
# The test adapter makes an MR too easily to stand for a driver.
[ "$1$ROWS" != direct ] || ROWS='from an MR pool' /bench/run.sh rxe0 | tail -n +2
