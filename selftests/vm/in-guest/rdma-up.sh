# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Soft-RoCE, and siw where the kernel has it, or else mlx5 on its model. Each has a link that
# leads nowhere.

# A removal is told in the reverse order: to fragbuf, then to rdma_cm's users, then to uverbs.
for module in virtio_pci virtio_console crc32_generic crc32c_generic ib_uverbs rdma_cm rdma_ucm \
	      rdma_rxe siw; do
	modprobe -q $module
done
modprobe -q dummy numdummies=0
ip link set lo up

# link_up NETDEV ADDRESS
link_up()
{
	[ ! -d /proc/sys/net/ipv6 ] || echo 1 >"/proc/sys/net/ipv6/conf/$1/disable_ipv6"
	ip link set "$1" mtu 9000 up
	ip address add "$2/24" dev "$1"
}

# soft_rdma TYPE NETDEV ADDRESS
soft_rdma()
{
	ip link add "$2" type dummy
	link_up "$2" "$3"
	rdma link add "${1}0" type "$1" netdev "$2"
}

if grep -qw mlx5_model /proc/cmdline; then
	[ ! -e /mlx5/auxiliary_bus.ko ] || insmod /mlx5/auxiliary_bus.ko
	insmod /mlx5/mlx5_model.ko
	# With its link up first, the device has its GIDs as soon as it is there.
	link_up d0 192.0.2.1
	insmod /mlx5/mlx5_ib.ko
else
	soft_rdma rxe d0 192.0.2.1
	if [ -d /sys/module/siw ] || dmesg | grep -q "SoftiWARP attached"; then
		soft_rdma siw d1 198.51.100.1
	fi
fi
