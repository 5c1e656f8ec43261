// SPDX-License-Identifier: GPL-2.0
/* An IOMMU takes the caller's memory from an MR that the driver refuses to deregister. */
#include <linux/pci.h>

#include "request.h"

/* Leaves an I/O on a range of @set to an MR that stays valid, and lets the peer write it all. */
static void check_out_of_reach(struct page_set *set, size_t offset, size_t len)
{
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	void *refusal;
	size_t at;
	u32 i;

	add_bytes(req, set, offset, len);
	start_request(req, DMA_FROM_DEVICE, len);
	remote_scribble(req, 0, set->want + offset, len);
	refusal = refuse_deregs(env.adapter);
	CHECK_EQ(fragbuf_io_abort(req->io), -EBUSY);
	CHECK_PAGES(set);

	/* A write may succeed where it ends in a bounce buffer. It must not reach the pages. */
	randomize(set->want, set->size);
	memcpy(set->addr, set->want, set->size);
	for (i = 0; i < req->nr; i++)
		for (at = 0; at < req->segs[i].len; at += SZ_512)
			remote_touch(&req->segs[i], at, true);
	CHECK_PAGES(set);

	drop(refusal);
	CHECK_OK(fragbuf_io_abort(req->io));
	CHECK_PAGES(set);
}

static void one_page_and_many(void)
{
	check_out_of_reach(new_page_set(PAGE_SIZE, 0), 0, PAGE_SIZE);
	check_out_of_reach(new_page_set(4 * PAGE_SIZE, 0), SZ_512, 3 * PAGE_SIZE);
}

/* The IOMMU maps the folio with one entry, which SMMUv3 refuses to unmap in parts. */
static void huge_page_in_short_segments(void)
{
	check_out_of_reach(new_page_set(SZ_2M, get_order(SZ_2M)), 0, SZ_2M);
}

static void trust_again(void *pci)
{
	((struct pci_dev *)pci)->untrusted = false;
}

/* fragbuf learns of a device when it is added, so this plugs a new one. */
static void move_to_untrusted(void)
{
	struct pci_dev *pci = keep(to_pci_dev(edu_dev), trust_again);

	pci->untrusted = true;
	move_to_removable(env.adapter->profile);
}

static void untrusted_device(void)
{
	move_to_untrusted();
	check_out_of_reach(new_page_set(4 * PAGE_SIZE, 0), 0, 4 * PAGE_SIZE);
}

/* The IOMMU bounces such a device's partial pages, and maps the whole ones directly. */
static void untrusted_device_with_partial_pages(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	dma_addr_t dma;

	move_to_untrusted();
	dma = dma_map_page_attrs(edu_dev, set->pages[0], 0, SZ_512, DMA_TO_DEVICE,
				 DMA_ATTR_NO_WARN);
	if (dma_mapping_error(edu_dev, dma))
		test_leave_out("needs a bounce buffer beside the IOMMU");
	dma_unmap_page(edu_dev, dma, SZ_512, DMA_TO_DEVICE);
	check_out_of_reach(set, SZ_512, 3 * PAGE_SIZE);
}

const struct test_case map_revoke_cases[] = {
	CASE(one_page_and_many, ON_ADAPTER | IF_IOMMU, "noncoherent"),
	CASE(huge_page_in_short_segments, IF_IOMMU, "generic"),
	CASE(untrusted_device, IF_IOMMU, "generic"),
	CASE(untrusted_device_with_partial_pages, IF_IOMMU, "generic"),
	{}
};
