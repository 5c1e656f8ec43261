# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Soft-RoCE with real DMA: the kernel's own rxe, with what the folder rxe/ adds.

# The driver's source has to be that of the kernel.
can_give_rxe_real_dma()
{
	[[ $KERNEL_NAME == 6.12 || $KERNEL_NAME == debug ]]
}

# build_rxe DIR: leaves an initramfs that replaces the kernel's rdma_rxe.ko.
build_rxe()
{
	need_source
	cp -r "$SOURCE/drivers/infiniband/sw/rxe" "$1/source"
	cp "$VM_DIR"/rxe/* "$1/source"
	echo 'rdma_rxe-y += real_dma.o' >>"$1/source/Makefile"
	step "Building Soft-RoCE with real DMA" quiet_make "$1/source" \
		"KCFLAGS=-include $BUILD_ALIAS/real_dma.h" modules
	install -D -t "$1/root/usr/lib/modules/$KERNEL_RELEASE" "$1/source/rdma_rxe.ko"
	pack "$1/root" >"$1/rxe.cpio"
	rm -r "$1/source" "${1:?}/root"
}

# Sets RXE_DIR to a folder that holds that initramfs.
need_rxe()
{
	can_give_rxe_real_dma || die "Soft-RoCE has real DMA only with KERNEL=6.12 or debug"
	RXE_DIR=$KERNEL_DIR/rxe-$(cat "$VM_DIR"/rxe/* | digest)
	cached "$RXE_DIR" build_rxe "$RXE_DIR"
}

# After "machine": adds that driver, and the PCI function whose DMA it borrows.
give_rxe_real_dma()
{
	need_rxe
	EXTRA_INITRDS+=("$RXE_DIR/rxe.cpio")
	MACHINE+=(-device pci-testdev)
	CMDLINE+=' rxe_real_dma'
}
