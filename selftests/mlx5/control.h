/* SPDX-License-Identifier: GPL-2.0 */
/* What a test may ask of the mlx5 model. */
#ifndef FRAGBUF_MLX5_CONTROL_H
#define FRAGBUF_MLX5_CONTROL_H

#include <linux/module.h>
#include <rdma/ib_verbs.h>

/**
 * struct model_control - the model's calls, all of which may sleep
 * @is_parent: whether that device is the model's PCI function
 * @hold: while the engine is held, it moves only in @step
 * @step: gives each QP one WQE's turn, and returns false if none had anything to do
 * @reaches: whether the key is valid, and covers that range
 * @fetched: the bytes that the adapter has read for a QP: its send and receive WQEs, its page
 *	lists and its SENDs' data, but not the data of a READ or a WRITE
 * @kill: the adapter dies, as after a firmware or PCI error
 * @plug: removes the RDMA device, which waits for its users; or adds one with a live adapter
 */
struct model_control {
	bool (*is_parent)(const struct device *dev);
	void (*hold)(bool hold);
	bool (*step)(void);
	bool (*reaches)(u32 key, u64 va, u64 len);
	u64 (*fetched)(u32 qpn);
	void (*kill)(void);
	int (*plug)(bool in);
};

extern const struct model_control model_control;

static inline void model_put(void)
{
	symbol_put(model_control);
}

/* Returns NULL for any other device. Its users also load where there is no model. */
static inline const struct model_control *model_get(const struct ib_device *dev)
{
	const struct model_control *control = symbol_get(model_control);

	if (!control || control->is_parent(dev->dma_device))
		return control;
	model_put();
	return NULL;
}

#endif /* FRAGBUF_MLX5_CONTROL_H */
