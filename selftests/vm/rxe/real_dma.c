// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the kernel's rxe driver real DMA.
 *
 * rxe takes a DMA address for a pointer, so the RDMA core neither maps nor
 * syncs for it. Here it registers with a PCI function as its DMA device, and
 * finds memory as hardware would: in the bounce buffer, or through the IOMMU.
 */
#include <linux/dma-direct.h>
#include <linux/iommu.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "real_dma.h"
#include "rxe.h"

#undef ib_register_device
#undef ib_umem_get
#undef ib_device_get_by_netdev

/* QEMU's pci-testdev, which has no driver. The test adapter has "edu" to itself. */
#define TESTDEV_ID	0x0005

static int rxe_max_mr_pages = -1;
module_param(rxe_max_mr_pages, int, 0644);
MODULE_PARM_DESC(rxe_max_mr_pages, "Pages in an MR of the next device; 0: no fast registration");

static bool rxe_as_hns;
module_param(rxe_as_hns, bool, 0644);
MODULE_PARM_DESC(rxe_as_hns, "The next device has the driver ID of hns, and no LOCAL_INV");

static unsigned int rxe_refusals;
module_param(rxe_refusals, uint, 0644);
MODULE_PARM_DESC(rxe_refusals, "How many more times such a device will not destroy an MR");

static struct device *dma_device;
static typeof_member(struct ib_device, ops.dereg_mr) rxe_dereg;
static typeof_member(struct ib_device, ops.post_send) rxe_post;

static int post_as_hns(struct ib_qp *qp, const struct ib_send_wr *first,
		       const struct ib_send_wr **bad)
{
	const struct ib_send_wr *wr;

	for (wr = first; wr; wr = wr->next) {
		if (WARN_ONCE(wr->opcode == IB_WR_LOCAL_INV, "rxe: hns has no LOCAL_INV\n")) {
			*bad = first;
			return -EINVAL;
		}
	}
	return rxe_post(qp, first, bad);
}

static int dereg_or_refuse(struct ib_mr *mr, struct ib_udata *udata)
{
	unsigned int left = READ_ONCE(rxe_refusals);

	if (left && cmpxchg(&rxe_refusals, left, left - 1) == left)
		return -EIO;
	return rxe_dereg(mr, udata);
}

struct ib_device *rxe_dma_by_netdev(struct net_device *ndev, enum rdma_driver_id id)
{
	return ib_device_get_by_netdev(ndev, id) ?: ib_device_get_by_netdev(ndev, RDMA_DRIVER_HNS);
}

/* rxe reaches a process's memory by its pages, so a server's must not be bounced. */
struct ib_umem *rxe_dma_umem_get(struct ib_device *dev, unsigned long addr, size_t size,
				 int access)
{
	static struct ib_device without_dma;

	return ib_umem_get(&without_dma, addr, size, access);
}

int rxe_dma_register(struct ib_device *dev, const char *name, struct device *none)
{
	struct pci_dev *pci = pci_get_device(PCI_VENDOR_ID_REDHAT, TESTDEV_ID, NULL);
	struct ib_device_attr *attr = &to_rdev(dev)->attr;

	if (!pci)
		return -ENODEV;
	dma_device = &pci->dev;
	/* Nothing unplugs it. */
	pci_dev_put(pci);

	if (rxe_max_mr_pages >= 0)
		attr->max_fast_reg_page_list_len = rxe_max_mr_pages;
	if (!rxe_max_mr_pages)
		attr->device_cap_flags &= ~IB_DEVICE_MEM_MGT_EXTENSIONS;
	if (rxe_as_hns) {
		dev->ops.driver_id = RDMA_DRIVER_HNS;
		rxe_post = dev->ops.post_send;
		dev->ops.post_send = post_as_hns;
		rxe_dereg = dev->ops.dereg_mr;
		dev->ops.dereg_mr = dereg_or_refuse;
	}

	dma_set_max_seg_size(dma_device, SZ_2G);
	return dma_set_mask_and_coherent(dma_device, DMA_BIT_MASK(64)) ?:
	       ib_register_device(dev, name, dma_device);
}

void *rxe_dma_to_ptr(u64 dma)
{
	static u8 nowhere[PAGE_SIZE] __aligned(PAGE_SIZE);
	struct iommu_domain *domain = iommu_get_domain_for_dev(dma_device);
	phys_addr_t phys;

	if (domain && domain->type != IOMMU_DOMAIN_IDENTITY)
		phys = iommu_iova_to_phys(domain, dma);
	else
		phys = dma_to_phys(dma_device, dma);

	/* rxe expects no failure here, so it is given memory that nobody uses. */
	if (WARN_ONCE(!phys || !pfn_valid(PHYS_PFN(phys)), "rxe: %#llx is not mapped\n", dma))
		return page_address(vmalloc_to_page(nowhere));
	return phys_to_virt(phys);
}
