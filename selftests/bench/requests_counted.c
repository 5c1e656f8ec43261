// SPDX-License-Identifier: GPL-2.0
/*
 * Whole requests under the real mlx5 driver, in instructions. The driver's posting and polling
 * count. The model's engine and the server do not.
 */
#include "request.h"

/* The benchmark loads without the modules of the tests, so it has copies of these. */
#include "harness/server.c"
#include "hooks/link.c"

/* A lazy IOMMU flushes once in 256 unmappings, and a run must have its share of that. */
#define REQUESTS	256
#define RUNS		3

static const struct shape shapes[] = {
	{ "no memory" },
	{ "4 KiB", ONE_FOLIO, SZ_4K },
	{ "64 KiB in one folio", ONE_FOLIO, SZ_64K },
	{ "1 MiB in one folio", ONE_FOLIO, SZ_1M },
	{ "1 MiB scattered", SCATTERED, SZ_1M },
	{ "4 KiB with LOCAL_INV", ONE_FOLIO, SZ_4K, .local_inv = true },
	{ "4 KiB, RECVs on demand", ONE_FOLIO, SZ_4K, .on_demand = true },
	{ "4 KiB, those kept", ONE_FOLIO, SZ_4K, .on_demand = true, .keeps = true },
	{ "20 KiB scattered", SCATTERED, 20 * SZ_1K },
	{ "4 KiB written", ONE_FOLIO, SZ_4K, .is_write = true },
	{ "64 KiB written", ONE_FOLIO, SZ_64K, .is_write = true },
	{ "4 KiB of user memory", USER_SMALL, SZ_4K },
	{ "64 KiB of user memory", USER_SMALL, SZ_64K },
	{ "1 MiB of a huge user page", USER_HUGE, SZ_1M },
};

/* Of one run. */
struct cost {
	u64 instructions, doorbells, completions, fetched;
};

static const struct model_control *model;
static struct server server;

static typeof_member(struct ib_device, ops.post_send) drivers_post_send;
static u64 doorbells;

/* mlx5 rings once for each call. */
static int counting_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			      const struct ib_send_wr **bad)
{
	doorbells += qp != server.qp;
	return drivers_post_send(qp, wr, bad);
}

static void run_engine(void)
{
	while (model->step())
		;
}

/* Checks that each command has come, and that its key reaches its memory. Then it replies. */
static int answer(const struct shape *shape, u32 count)
{
	struct ib_sge sge = server_sge(&server, server.data, REPLY_LEN);
	bool invalidates = shape->len && !shape->local_inv;
	struct ib_send_wr reply = {
		.opcode		= invalidates ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.send_flags	= IB_SEND_SIGNALED,
		.sg_list	= &sge,
		.num_sge	= 1,
	};
	struct ib_wc wc;
	int err = 0;
	u32 i;

	run_engine();
	for (i = 0; i < count; i++)
		if (ib_poll_cq(server.cq, 1, &wc) != 1 || wc.status != IB_WC_SUCCESS ||
		    wc.byte_len != sizeof(struct command))
			return -EIO;
	for (i = 0; !err && i < count; i++) {
		const struct command *command = server_slot(&server, i);

		if (shape->len && !model->reaches(command->seg.rkey, command->seg.addr, shape->len))
			return -EIO;
		reply.ex.invalidate_rkey = command->seg.rkey;
		err = server_post(&server, &reply);
	}
	return err;
}

/* A worker may have to dirty user pages before a request ends, and that counts too. */
static u32 poll(struct client *client, u32 count)
{
	u32 completions = ib_process_cq_direct(client->cq, -1);

	if (unlikely(client->ended < count) && !client->shape->local_inv) {
		client->awaited = count;
		wait_var_event_timeout(&client->ended, READ_ONCE(client->ended) == count, HZ);
		client->awaited = 0;
	}
	return completions;
}

static int burst(struct client *client, u32 count, struct cost *cost)
{
	int err = 0;
	u32 i;

	for (i = 0; !err && i < count; i++)
		err = server_recv(&server, i);
	if (!err)
		cost->instructions += COUNTED(err = client_start(client, count));
	if (!err)
		err = answer(client->shape, count);
	if (err)
		return err;

	memset(client->reply, 0, REPLY_LEN);
	cost->instructions += COUNTED(cost->completions += poll(client, count));
	if (client->shape->local_inv) {
		run_engine();
		cost->instructions += COUNTED(cost->completions += poll(client, count));
	}
	return client->ended == count && !memcmp(client->reply, server.data, REPLY_LEN) ? 0 : -EIO;
}

static int run(struct client *client, u32 depth, struct cost *cost)
{
	int err = 0;
	u32 i;

	*cost = (struct cost){ .fetched = -model->fetched(client->qp->qp_num) };
	doorbells = 0;
	for (i = 0; !err && i < REQUESTS; i += depth)
		err = burst(client, depth, cost);
	cost->fetched += model->fetched(client->qp->qp_num);
	cost->doorbells = doorbells;
	return err;
}

/*
 * The first run only warms up, since a pool that grows rings more doorbells. The run that counts
 * those costs more. The cheapest run is the figure.
 */
static int measure(struct client *client, u32 depth, struct cost *cost)
{
	struct ib_device *dev = client->pd->device;
	struct cost next;
	int err, i;

	err = run(client, depth, cost);
	if (err)
		return err;
	drivers_post_send = dev->ops.post_send;
	dev->ops.post_send = counting_post_send;
	err = run(client, depth, cost);
	dev->ops.post_send = drivers_post_send;
	for (i = 0; !err && i < RUNS; i++) {
		err = run(client, depth, &next);
		cost->instructions = min(cost->instructions, next.instructions);
	}
	return err;
}

static int connect(struct client *client)
{
	return server_open(&server, model, client->qp);
}

static void print_each(struct seq_file *seq, u64 total)
{
	u32 hundredths = DIV_ROUND_CLOSEST_ULL(100 * total, REQUESTS);

	seq_printf(seq, " %8u.%02u", hundredths / 100, hundredths % 100);
}

static void row(struct bench *b, const struct shape *shape, u32 depth)
{
	struct duel *duel = duel_start(b, 1, NULL, "request, %s, %u at once", shape->name, depth);
	const struct contender * const *way;
	u64 baseline = 0;

	if (!duel || !has_source(shape->kind))
		return;
	if (duel_is_first(duel))
		seq_printf(b->seq, "%-48s %-12s %12s %6s %11s %11s %13s\n", b->table, "way",
			   "instructions", "share", "doorbells", "completions", "bytes fetched");
	for (way = contenders; *way; way++) {
		struct client *client = client_alloc(b, *way, shape, connect);
		struct cost cost;

		model->hold(true);
		b->failed = b->failed || measure(client, depth, &cost);
		model->hold(false);
		client_free(client);
		server_close(&server);
		if (duel_print_failure(duel))
			return;

		if (way == contenders)
			baseline = cost.instructions;
		seq_printf(b->seq, "%-48s %-12s %12llu %5llu%%",
			   way == contenders ? duel->name : "", (*way)->name,
			   cost.instructions / REQUESTS,
			   DIV64_U64_ROUND_CLOSEST(100 * cost.instructions, baseline));
		print_each(b->seq, cost.doorbells);
		print_each(b->seq, cost.completions);
		seq_printf(b->seq, " %13llu\n", cost.fetched / REQUESTS);
	}
}

void bench_counted_requests(struct bench *b)
{
	u32 i;

	model = model_get(b->pd->device);
	if (!model)
		return;
	for (i = 0; i < ARRAY_SIZE(shapes); i++) {
		row(b, &shapes[i], 1);
		row(b, &shapes[i], BURST);
	}
	model_put();
}
