/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs that make a CQ and a QP, as the test adapter has to offer them on each kernel. */
#ifndef FRAGBUF_COMPAT_CREATE_QP_H
#define FRAGBUF_COMPAT_CREATE_QP_H

#include "adapter/qp.h"
#include "selftests-probes.h"

#ifdef HAVE_CREATE_CQ_UDATA
#define create_cq_args ib_udata
#else
#define create_cq_args uverbs_attr_bundle
#endif

#ifdef HAVE_CORE_ALLOCATES_QP
static inline int compat_create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr,
				   struct ib_udata *udata)
{
	return adapter_create_qp(to_adapter_qp(ib), ib->pd, attr);
}

static inline void compat_free_qp(struct adapter_qp *qp)
{
}

#define CREATE_QP_OPS .create_qp = compat_create_qp, INIT_RDMA_OBJ_SIZE(ib_qp, adapter_qp, ib)
#else
static inline struct ib_qp *compat_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr,
					     struct ib_udata *udata)
{
	struct adapter_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	int err;

	if (!qp)
		return ERR_PTR(-ENOMEM);
	err = adapter_create_qp(qp, pd, attr);
	if (err) {
		kfree(qp);
		return ERR_PTR(err);
	}
	return &qp->ib;
}

static inline void compat_free_qp(struct adapter_qp *qp)
{
	kfree(qp);
}

#define CREATE_QP_OPS .create_qp = compat_create_qp
#endif

#endif /* FRAGBUF_COMPAT_CREATE_QP_H */
