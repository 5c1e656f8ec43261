// SPDX-License-Identifier: GPL-2.0
/* A channel on a machine that has run out of memory. For guests only. */
#include "channel.h"
#include "hog.h"

#define IO_LEN	(4 * PAGE_SIZE)

/* Returns the first error. Nothing here allocates but the channel. */
static int call_once(struct call *call, struct page_set *set, u8 *reply)
{
	struct test_chan *c = call->c;
	struct kvec vec = { set->addr, c->attr.send_size - HEADER_LEN };
	struct iov_iter data;
	ssize_t len;

	len = map_range(call, SOURCE, set, 0, IO_LEN, GFP_KERNEL);
	if (len > 0)
		len = map_range(call, SINK, set, IO_LEN, IO_LEN, GFP_KERNEL);
	if (len < 0)
		return len;
	iov_iter_kvec(&data, WRITE, &vec, 1, vec.iov_len);
	len = send_call(call, &data, 0, GFP_KERNEL);
	if (len)
		return len;
	if (far_take(c->far, c->taken, PATIENCE) != c->attr.send_size)
		return -EIO;
	memcpy(reply, c->taken, HEADER_LEN);
	len = far_send(c->far, reply, c->attr.recv_size, 0);
	if (len)
		return len;
	return fragbuf_chan_wait(c->chan, &call->test.req, PATIENCE);
}

/* The largest request, with fixed RECVs and with RECVs on demand, each through an MR or not. */
static void no_free_memory(void)
{
	struct page_set *set = new_page_set(2 * IO_LEN, 0);
	u8 *reply = scratch(3 * PAGE_SIZE);
	struct test_chan *chans[4];
	struct hog *hog;
	u32 i;

	if (IS_ENABLED(CONFIG_DMA_API_DEBUG))
		test_leave_out("needs a kernel without DMA debugging, which needs memory");
	for (i = 0; i < ARRAY_SIZE(chans); i++)
		chans[i] = NEW_CHAN(.depth = 8, .send_size = 3 * PAGE_SIZE,
				    .recv_size = 3 * PAGE_SIZE, .frag_size = PAGE_SIZE,
				    .io.max_len = IO_LEN, .max_ios = 2, .max_sge = i & 1,
				    .flags = i & 2 ? FRAGBUF_CHAN_RECV_PER_REQUEST : 0,
				    .poll_ctx = i % 3 ? IB_POLL_DIRECT : IB_POLL_WORKQUEUE);
	/* Otherwise an MR could still come from a slab that has room. */
	WRITE_ONCE(env.adapter->out_of_mrs, true);
	hog = new_hog(current);
	take_every_page(hog);
	for (i = 0; i < 20 * ARRAY_SIZE(chans); i++)
		CHECK_OK(call_once(new_call(chans[i % ARRAY_SIZE(chans)], 0, true), set, reply));
	CHECK(!hog->killer_called);
	drop(hog);
	for (i = ARRAY_SIZE(chans); i--;)
		close_chan(chans[i]);
}

const struct test_case chan_memory_cases[] = {
	CASE(no_free_memory, ON_ADAPTER),
	{}
};
