// SPDX-License-Identifier: GPL-2.0
/* Whole requests in time, on QPs whose server answers at once. */
#include "instant.h"
#include "request.h"

#define LANES	8

static const struct shape shapes[] = {
	{ "no memory" },
	{ "4 KiB", ONE_FOLIO, SZ_4K },
	{ "4 KiB with LOCAL_INV", ONE_FOLIO, SZ_4K, .local_inv = true },
};

static struct client *clients[LANES][BASELINE + 1];

static bool start(enum side side, u32 lane, u32 count)
{
	return client_start(clients[lane][side], count);
}

static bool complete_all_of(enum side side, u32 lane, u32 count)
{
	struct client *client = clients[lane][side];

	while (client->ended < count)
		if (!ib_process_cq_direct(client->cq, -1))
			return true;
	return false;
}

static int connect(struct client *client)
{
	instant_connect(client->qp, REPLY_LEN, !client->shape->local_inv);
	return 0;
}

static void row(struct bench *b, const struct contender *way, const struct shape *shape, u32 depth)
{
	struct duel *duel = duel_start(b, LANES, contenders[0]->name, "request, %s, %s%s",
				       shape->name, way->name, burst_name(depth));
	u32 i;

	if (!duel)
		return;
	for (i = 0; i < duel->lanes; i++) {
		clients[i][OURS] = client_alloc(b, way, shape, connect);
		clients[i][BASELINE] = client_alloc(b, contenders[0], shape, connect);
	}
	duel_in_bursts(duel, depth, start, complete_all_of);
	for (i = 0; i < duel->lanes; i++) {
		client_free(clients[i][OURS]);
		client_free(clients[i][BASELINE]);
	}
}

static void rows(struct bench *b)
{
	const struct contender * const *way;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(shapes); i++) {
		for (way = contenders + 1; *way; way++) {
			row(b, *way, &shapes[i], 1);
			row(b, *way, &shapes[i], BURST);
		}
	}
}

void bench_timed_requests(struct bench *b)
{
	instant_begin(b->pd->device);
	rows(b);
	with_partners(b, rows);
	instant_end(b->pd->device);
}
