// SPDX-License-Identifier: GPL-2.0
/* How the adapter reaches memory: through a key and its list, and then by DMA address. */
#include "model.h"

#include <linux/dma-direct.h>
#include <linux/iommu.h>

#define WRITES		(MLX5_PERM_LOCAL_WRITE | MLX5_PERM_REMOTE_WRITE)
#define MTT_FLAGS	0xffULL

const char *model_dma(u64 dma, void *buf, size_t len, bool write)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(model.mdev.device);
	bool translated = domain && domain->type != IOMMU_DOMAIN_IDENTITY;

	while (len) {
		size_t part = min_t(size_t, len, PAGE_SIZE - offset_in_page(dma));
		phys_addr_t phys = translated ? iommu_iova_to_phys(domain, dma) :
						dma_to_phys(model.mdev.device, dma);

		if (!phys || !pfn_valid(PHYS_PFN(phys))) {
			model_fault("nothing is mapped at DMA address %#llx", dma);
			return "unmapped";
		}
		memcpy(write ? phys_to_virt(phys) : buf, write ? buf : phys_to_virt(phys), part);
		dma += part;
		buf += part;
		len -= part;
	}
	return NULL;
}

static u32 mode_of(const struct model_key *key)
{
	return KEY(key, access_mode_4_2) << 2 | KEY(key, access_mode_1_0);
}

static const char *find(u32 pd, u32 mkey, struct model_key **key)
{
	*key = xa_load(&model.keys, mkey >> 8);
	if (!*key)
		return "no such key";
	return KEY(*key, pd) != pd ? "another PD's key" : NULL;
}

/* The first byte lies as far into the first page as the key's address does into its own. */
static const char *mtt_io(struct model_key *key, u64 offset, void *buf, u64 len, bool write)
{
	u32 shift = KEY(key, log_page_size);
	u64 mask = BIT_ULL(shift) - 1;
	const char *why = NULL;

	for (offset += MLX5_GET64(mkc, key->ctx, start_addr) & mask; len && !why;) {
		u64 part = min(len, mask + 1 - (offset & mask)), entry;

		if (offset >> shift >= key->filled / sizeof(struct mlx5_mtt))
			return "past the end of the MTT list";
		entry = be64_to_cpu(((struct mlx5_mtt *)key->list)[offset >> shift].ptag);
		if (entry & mask & ~MTT_FLAGS) {
			model_fault("page %#llx is not aligned to its size, 2^%u", entry, shift);
			return "misaligned page";
		}
		why = model_dma((entry & ~mask) + (offset & mask), buf, part, write);
		offset += part;
		buf += part;
		len -= part;
	}
	return why;
}

static const char *klm_io(struct model_key *key, u64 offset, void *buf, u64 len, bool write)
{
	const char *why = NULL;

	if (offset < key->hint_offset) {
		key->hint = 0;
		key->hint_offset = 0;
	}
	while (len && !why) {
		struct mlx5_klm *klm = (struct mlx5_klm *)key->list + key->hint;
		u64 skip = offset - key->hint_offset, part;
		struct model_key *inner;

		if (key->hint >= key->filled / sizeof(*klm))
			return "past the end of the KLM list";
		inner = xa_load(&model.keys, be32_to_cpu(klm->key) >> 8);
		if (!klm->bcount || !inner || mode_of(inner) != MLX5_MKC_ACCESS_MODE_PA)
			return "a KLM entry that is empty, or not under a DMA key";
		if (skip >= be32_to_cpu(klm->bcount)) {
			key->hint_offset += be32_to_cpu(klm->bcount);
			key->hint++;
			continue;
		}
		part = min(len, be32_to_cpu(klm->bcount) - skip);
		why = model_key_io(KEY(key, pd), be32_to_cpu(klm->key),
				   write ? MLX5_PERM_LOCAL_WRITE : MLX5_PERM_LOCAL_READ,
				   be64_to_cpu(klm->va) + skip, buf, part);
		offset += part;
		buf += part;
		len -= part;
	}
	return why;
}

/* @perm is one MLX5_PERM_ bit. With no @buf, this only checks the key. */
const char *model_key_io(u32 pd, u32 mkey, u32 perm, u64 va, void *buf, u64 len)
{
	struct model_key *key;
	const char *why = find(pd, mkey, &key);
	u64 start, size;

	if (why)
		return why;
	if (KEY(key, free) || KEY(key, mkey_7_0) != (u8)mkey)
		return KEY(key, free) ? "a free key" : "a stale key";
	if (!(((struct mlx5_mkey_seg *)key->ctx)->flags & perm))
		return "no such access";
	start = MLX5_GET64(mkc, key->ctx, start_addr);
	size = MLX5_GET64(mkc, key->ctx, len);
	if (!KEY(key, length64) && (va < start || len > size || va - start > size - len))
		return "out of bounds";
	if (!buf)
		return NULL;

	switch (mode_of(key)) {
	case MLX5_MKC_ACCESS_MODE_PA:
		return model_dma(va, buf, len, perm & WRITES);
	case MLX5_MKC_ACCESS_MODE_MTT:
		return mtt_io(key, va - start, buf, len, perm & WRITES);
	case MLX5_MKC_ACCESS_MODE_KLMS:
		return klm_io(key, va - start, buf, len, perm & WRITES);
	}
	return "a kind of key that is not modelled";
}

/* A list that is not in the WQE is read now, and not when it was posted. */
static const char *load_list(struct model_qp *qp, struct model_key *key,
			     const struct mlx5_wqe_umr_ctrl_seg *umr, void *rest, u32 rest_size)
{
	u32 size = be16_to_cpu(umr->xlt_octowords) * 16, at = 0, brought = rest_size;
	struct mlx5_wqe_data_seg *seg = rest;

	if (!size && !rest_size)
		return NULL;
	if (umr->flags & MLX5_UMR_TRANSLATION_OFFSET_EN)
		at = be16_to_cpu(umr->xlt_offset) * 16;
	if (at + size > key->room)
		return "a list longer than the key has room for";
	if (!(umr->flags & MLX5_UMR_INLINE))
		brought = be32_to_cpu(seg->byte_count);
	if (size != brought) {
		model_fault("a UMR announces %u bytes of list, but brings %u", size, brought);
		return "a list of two lengths";
	}
	key->filled = at + size;
	key->hint = 0;
	key->hint_offset = 0;
	if (umr->flags & MLX5_UMR_INLINE) {
		memcpy(key->list + at, rest, size);
		return NULL;
	}
	qp->fetched += size;
	return model_key_io(QP(qp, pd), be32_to_cpu(seg->lkey), MLX5_PERM_LOCAL_READ,
			    be64_to_cpu(seg->addr), key->list + at, size);
}

/* Only the fields that the mask names are changed. */
static void apply_mask(struct model_key *key, void *ctx, u64 mask)
{
	if (mask & MLX5_MKEY_MASK_PAGE_SIZE)
		MLX5_SET(mkc, key->ctx, log_page_size, MLX5_GET(mkc, ctx, log_page_size));
	if (mask & MLX5_MKEY_MASK_PD)
		MLX5_SET(mkc, key->ctx, pd, MLX5_GET(mkc, ctx, pd));
	if (mask & MLX5_MKEY_MASK_EN_RINVAL)
		MLX5_SET(mkc, key->ctx, en_rinval, MLX5_GET(mkc, ctx, en_rinval));
	if (mask & MLX5_MKEY_MASK_KEY)
		MLX5_SET(mkc, key->ctx, mkey_7_0, MLX5_GET(mkc, ctx, mkey_7_0));
	if (mask & MLX5_MKEY_MASK_LR)
		MLX5_SET(mkc, key->ctx, lr, MLX5_GET(mkc, ctx, lr));
	if (mask & MLX5_MKEY_MASK_LW)
		MLX5_SET(mkc, key->ctx, lw, MLX5_GET(mkc, ctx, lw));
	if (mask & MLX5_MKEY_MASK_RR)
		MLX5_SET(mkc, key->ctx, rr, MLX5_GET(mkc, ctx, rr));
	if (mask & MLX5_MKEY_MASK_RW)
		MLX5_SET(mkc, key->ctx, rw, MLX5_GET(mkc, ctx, rw));
	if (mask & MLX5_MKEY_MASK_A)
		MLX5_SET(mkc, key->ctx, a, MLX5_GET(mkc, ctx, a));
	if (mask & MLX5_MKEY_MASK_FREE)
		MLX5_SET(mkc, key->ctx, free, MLX5_GET(mkc, ctx, free));
	if (mask & MLX5_MKEY_MASK_LEN)
		MLX5_SET64(mkc, key->ctx, len, MLX5_GET64(mkc, ctx, len));
	if (mask & MLX5_MKEY_MASK_START_ADDR)
		MLX5_SET64(mkc, key->ctx, start_addr, MLX5_GET64(mkc, ctx, start_addr));
}

const char *model_umr(struct model_qp *qp, void *wqe, u32 size)
{
	struct {
		struct mlx5_wqe_ctrl_seg ctrl;
		struct mlx5_wqe_umr_ctrl_seg umr;
		struct mlx5_mkey_seg ctx;
	} *head = wqe;
	u32 mkey = be32_to_cpu(head->ctrl.umr_mkey);
	u64 mask = be64_to_cpu(head->umr.mkey_mask);
	struct model_key *key;
	const char *why = find(QP(qp, pd), mkey, &key);

	/* The driver's own QP serves every PD. */
	if (key && QP(qp, st) == MLX5_QP_ST_REG_UMR)
		why = NULL;
	if (why)
		return why;
	if (size < sizeof(*head) || !KEY(key, umr_en))
		return "a short UMR, or a key that takes none";
	if (head->umr.flags & MLX5_UMR_CHECK_NOT_FREE && !KEY(key, free))
		return "a registration of a key that is still valid";
	if (!(mask & MLX5_MKEY_MASK_KEY) && KEY(key, mkey_7_0) != (u8)mkey)
		return "an invalidation of a stale key";
	why = load_list(qp, key, &head->umr, head + 1, size - sizeof(*head));
	if (why)
		return why;

	apply_mask(key, &head->ctx, mask);
	if (KEY(key, free) || !(mask & MLX5_MKEY_MASK_LEN) ||
	    mode_of(key) == MLX5_MKC_ACCESS_MODE_KLMS)
		return NULL;
	if (KEY(key, log_page_size) < 12 || KEY(key, log_page_size) > 31)
		return "a page size that the adapter lacks";
	return NULL;
}

const char *model_remote_invalidate(u32 pd, u32 mkey)
{
	struct model_key *key;
	const char *why = find(pd, mkey, &key);

	if (why)
		return why;
	if (!KEY(key, en_rinval) || KEY(key, mkey_7_0) != (u8)mkey)
		return "a key that the peer may not invalidate";
	MLX5_SET(mkc, key->ctx, free, 1);
	return NULL;
}

bool model_reaches(u32 mkey, u64 va, u64 len)
{
	struct model_key *key;
	bool reaches;

	mutex_lock(&model.lock);
	key = xa_load(&model.keys, mkey >> 8);
	reaches = key && !model_key_io(KEY(key, pd), mkey, MLX5_PERM_LOCAL_READ, va, NULL, len);
	mutex_unlock(&model.lock);
	return reaches;
}
