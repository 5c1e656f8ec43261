// SPDX-License-Identifier: GPL-2.0
/* Real PCI peer-to-peer pages: the memory of QEMU's ivshmem functions. */
#include <linux/mman.h>
#include <linux/pci.h>
#include <linux/pci-p2pdma.h>

#include "callbacks.h"
#include "files.h"
#include "request.h"

#define MEMORY_BAR	2
#define LEN		(4 * PAGE_SIZE)

enum p2p_place {
	P2P_NEAR,	/* under the test adapter's bridge */
	P2P_FAR,	/* on the root bus, whose host bridge the kernel does not trust */
};

struct p2p_memory {
	struct pci_dev *pci;
	u8 *addr;
	struct page *pages[LEN / PAGE_SIZE];
	u8 want[LEN];
};

/* Not a MODULE_DEVICE_TABLE: nothing must load this module automatically. */
static const struct pci_device_id ivshmem_ids[] = { { PCI_DEVICE(0x1af4, 0x1110) }, {} };

static struct pci_dev *providers[P2P_FAR + 1];

static int ivshmem_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	int err;

	err = pcim_enable_device(pci);
	if (err)
		return err;
	err = pci_p2pdma_add_resource(pci, MEMORY_BAR, 0, 0);
	if (err)
		return err;
	providers[pci_is_root_bus(pci->bus) ? P2P_FAR : P2P_NEAR] = pci;
	return 0;
}

static struct pci_driver ivshmem_driver = {
	.name		= KBUILD_MODNAME "_p2p",
	.id_table	= ivshmem_ids,
	.probe		= ivshmem_probe,
	.driver.suppress_bind_attrs = true,
};

/* Waits until every page has come back, so a reference that was leaked shows as a hung task. */
static void unregister_driver(void *driver)
{
	pci_unregister_driver(driver);
	memset(providers, 0, sizeof(providers));
}

static void set_up(void)
{
	/* Without the test adapter this is no test guest, and the memory is someone else's. */
	if (!adapter_usable(adapter_profiles) || !pci_dev_present(ivshmem_ids))
		test_leave_out("needs QEMU's ivshmem devices");
	CHECK_OK(pci_register_driver(&ivshmem_driver));
	keep(&ivshmem_driver, unregister_driver);
}

static void free_memory(void *data)
{
	struct p2p_memory *memory = data;

	pci_free_p2pmem(memory->pci, memory->addr, LEN);
}

static struct p2p_memory *new_p2p_memory(enum p2p_place place)
{
	struct p2p_memory *memory = (struct p2p_memory *)scratch(sizeof(*memory));
	size_t i;

	memory->pci = MUST(providers[place]);
	memory->addr = MUST(pci_alloc_p2pmem(memory->pci, LEN));
	for (i = 0; i < ARRAY_SIZE(memory->pages); i++)
		memory->pages[i] = virt_to_page(memory->addr + i * PAGE_SIZE);
	keep(memory, free_memory);
	CHECK(is_pci_p2pdma_page(memory->pages[0]));
	randomize(memory->want, LEN);
	memcpy(memory->addr, memory->want, LEN);
	return memory;
}

/* More of the near function's memory, mapped as a program maps it. */
static struct iovec new_p2p_mapping(void)
{
	struct pci_dev *pci = MUST(providers[P2P_NEAR]);
	struct iovec iov = { .iov_len = LEN };
	struct file *file;
	char path[80];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/p2pmem/allocate", pci_name(pci));
	file = keep(MUST(open_file(path, O_RDWR)), close_file);
	iov.iov_base = new_user_mapping(file, LEN, MAP_SHARED);
	return iov;
}

static struct test_io *new_p2p_request(u32 flags)
{
	return NEW_REQUEST(NULL, .max_len = 2 * LEN, .max_parts = 3, .flags = flags);
}

/* The device goes straight to the other function, even where ordinary memory bounces. */
static void moves_by_bus_address(void)
{
	const size_t ranges[][2] = { { 0, LEN }, { 100, 1000 }, { PAGE_SIZE - 1, 2 * PAGE_SIZE } };
	struct p2p_memory *memory;
	struct test_io *req;
	int i;

	set_up();
	memory = new_p2p_memory(P2P_NEAR);
	req = new_p2p_request(FRAGBUF_IO_P2PDMA);
	for (i = 0; i < ARRAY_SIZE(ranges); i++) {
		size_t start = ranges[i][0], len = ranges[i][1];
		struct ib_sge sge;
		u32 nr = 1;

		CHECK_EQ(fragbuf_io_add_pages(req->io, memory->pages, start, len), len);
		start_request(req, DMA_BIDIRECTIONAL, len);
		CHECK_EQ(fragbuf_io_sges(req->io, 0, 1, &sge, &nr), 1);
		CHECK_EQ(sge.addr, pci_p2pmem_virt_to_bus(memory->pci, memory->addr + start));
		CHECK_REMOTE(req, 0, memory->want + start, len);
		remote_scribble(req, 0, memory->want + start, len);
		end_request(req);
		CHECK_BYTES(memory->addr, memory->want, LEN);
	}
}

static void between_ordinary_pages(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct p2p_memory *memory;
	struct test_io *req;

	set_up();
	memory = new_p2p_memory(P2P_NEAR);
	req = new_p2p_request(FRAGBUF_IO_P2PDMA);
	add_bytes(req, set, 0, PAGE_SIZE);
	CHECK_EQ(fragbuf_io_add_pages(req->io, memory->pages, 0, LEN), LEN);
	add_bytes(req, set, PAGE_SIZE, PAGE_SIZE);
	start_request(req, DMA_FROM_DEVICE, LEN + 2 * PAGE_SIZE);
	remote_scribble(req, 0, set->want, PAGE_SIZE);
	remote_scribble(req, PAGE_SIZE, memory->want, LEN);
	remote_scribble(req, PAGE_SIZE + LEN, set->want + PAGE_SIZE, PAGE_SIZE);
	end_request(req);
	CHECK_PAGES(set);
	CHECK_BYTES(memory->addr, memory->want, LEN);
}

static void as_user_memory(void)
{
	u8 *want = scratch(LEN), *got = scratch(LEN);
	struct iov_iter iter;
	struct test_io *req;
	struct iovec iov;

	set_up();
	iov = new_p2p_mapping();
	req = new_p2p_request(FRAGBUF_IO_P2PDMA);
	iov_iter_init(&iter, READ, &iov, 1, LEN);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), LEN);
	CHECK_EQ(usage().pinned_pages, LEN / PAGE_SIZE);
	start_request(req, DMA_FROM_DEVICE, LEN);
	remote_scribble(req, 0, want, LEN);
	end_request(req);
	CHECK_OK(copy_from_user(got, iov.iov_base, LEN));
	CHECK_BYTES(got, want, LEN);
}

static void out_of_the_devices_reach(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct p2p_memory *memory;
	struct test_io *req;
	int mixed;

	set_up();
	memory = new_p2p_memory(P2P_FAR);
	req = new_p2p_request(FRAGBUF_IO_P2PDMA);
	for (mixed = 0; mixed < 2; mixed++) {
		if (mixed)
			add_bytes(req, set, 0, PAGE_SIZE);
		CHECK_EQ(fragbuf_io_add_pages(req->io, memory->pages, 0, PAGE_SIZE), PAGE_SIZE);
		CHECK_EQ(fragbuf_io_map(req->io, DMA_FROM_DEVICE), -EREMOTEIO);
		CHECK_EQ(usage().mappings, 0);
		CHECK_OK(fragbuf_io_finish(req->io, NULL));
	}
	CHECK_PAGES(set);
}

/* Offers the pages in each way to @req, or to a wrap if @req is NULL. */
static void check_refused(struct test_io *req, struct p2p_memory *memory, struct iovec *user)
{
	struct bio_vec bvec = { .bv_page = memory->pages[0], .bv_len = LEN };
	struct kvec kvec = { .iov_base = memory->addr, .iov_len = LEN };
	struct iov_iter iters[3];
	int i;

	iov_iter_bvec(&iters[0], WRITE, &bvec, 1, LEN);
	iov_iter_kvec(&iters[1], WRITE, &kvec, 1, LEN);
	iov_iter_init(&iters[2], WRITE, user, 1, LEN);
	for (i = 0; i < ARRAY_SIZE(iters); i++) {
		if (req)
			CHECK_EQ(fragbuf_io_add_iter(req->io, &iters[i], SIZE_MAX), -EREMOTEIO);
		else
			CHECK_ERR(fragbuf_wrap(env.pd, &iters[i], SIZE_MAX, GFP_KERNEL), -EINVAL);
		CHECK_EQ(iov_iter_count(&iters[i]), LEN);
	}
	if (req)
		CHECK_EQ(fragbuf_io_add_pages(req->io, memory->pages, 0, LEN), -EREMOTEIO);
	CHECK_EQ(usage().pinned_pages, 0);
}

/* Wraps refuse such pages. So does an I/O without the flag, or on a device with virtual DMA. */
static void refused(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct p2p_memory *memory;
	struct iovec user;
	int flagged;

	set_up();
	memory = new_p2p_memory(P2P_NEAR);
	user = new_p2p_mapping();
	check_refused(NULL, memory, &user);

	for (flagged = 0; flagged <= ib_uses_virt_dma(env.dev); flagged++) {
		struct test_io *req = new_p2p_request(flagged ? FRAGBUF_IO_P2PDMA : 0);

		add_bytes(req, set, 0, 100);
		check_refused(req, memory, &user);
		start_request(req, DMA_TO_DEVICE, 100);
		CHECK_REMOTE(req, 0, set->want, 100);
		end_request(req);
	}
}

const struct test_case map_p2p_cases[] = {
	CASE(moves_by_bus_address, ON_ADAPTER | IF_P2PDMA),
	CASE(between_ordinary_pages, ON_ADAPTER | IF_P2PDMA),
	CASE(as_user_memory, ON_ADAPTER | IF_P2PDMA),
	CASE(out_of_the_devices_reach, ON_ADAPTER | IF_P2PDMA),
	CASE(refused, ON_ANY | IF_P2PDMA),
	{}
};
