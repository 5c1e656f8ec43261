# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Soft-RoCE, and siw where the kernel has it, each on a dummy link that leads nowhere.

# A removal is told in the reverse order: to fragbuf, then to rdma_cm's users, then to uverbs.
for module in virtio_pci virtio_console crc32_generic crc32c_generic ib_uverbs rdma_cm rdma_ucm \
	      rdma_rxe siw; do
	modprobe -q $module
done
modprobe -q dummy numdummies=0
ip link set lo up

# soft_rdma TYPE NETDEV ADDRESS
soft_rdma()
{
	ip link add "$2" type dummy
	[ ! -d /proc/sys/net/ipv6 ] || echo 1 >"/proc/sys/net/ipv6/conf/$2/disable_ipv6"
	ip link set "$2" mtu 9000 up
	ip address add "$3/24" dev "$2"
	rdma link add "${1}0" type "$1" netdev "$2"
}

soft_rdma rxe d0 192.0.2.1
if [ -d /sys/module/siw ] || dmesg | grep -q "SoftiWARP attached"; then
	soft_rdma siw d1 198.51.100.1
fi
