// SPDX-License-Identifier: GPL-2.0
/*
 * A client that treats its channel as a socket. It polls for itself, keeps credits, copies short
 * file data through the stream, and lends the server its pages for long data.
 *
 * A message of one byte grants that many credits, and every other message is stream data. Each of
 * the server's messages costs it a credit, and the client grants one for each RECV that it posts.
 * Only stream data costs the client a credit, since the server has RECVs to spare for grants.
 */
#include <linux/delay.h>

#include "far_end.h"
#include "queue.h"

#define MESSAGE_SIZE	SZ_8K
#define NR_CREDITS	4
#define ZERO_COPY_FROM	SZ_32K
#define LONGEST_IO	SZ_128K
#define MAX_SEGS	2
#define FILE_SIZE	SZ_256K

enum opcode { OP_READ, OP_WRITE, OP_PING };

/* Without keys, a write's data follows this, and a read's data follows the reply. */
struct command {
	u32 opcode;
	u32 offset;
	u32 len;
	u32 nr_segs;
	struct fragbuf_seg segs[MAX_SEGS];
};

struct client {
	struct fragbuf_chan *chan;
	/* The server reads this through a lasting key, to see that the client lives. */
	struct fragbuf *pulse;
	struct fragbuf_mr *pulse_mr;
	atomic_t credits;
	atomic_t to_grant;
	bool connected;
	unsigned long timeout;
};

static void grant_credits(void *ctx)
{
	struct client *client = ctx;
	u8 count;

	if (!READ_ONCE(client->connected) || atomic_read(&client->to_grant) < NR_CREDITS / 2)
		return;
	count = atomic_xchg(&client->to_grant, 0);
	/* After -EAGAIN, has_room() tries again. */
	if (count && fragbuf_chan_send(client->chan, NULL, &count, 1, NULL, 0, GFP_ATOMIC))
		atomic_add(count, &client->to_grant);
}

static void posted(void *ctx, u32 count)
{
	struct client *client = ctx;

	atomic_add(count, &client->to_grant);
	grant_credits(client);
}

static enum fragbuf_rq_action received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct client *client = ctx;
	u8 count;

	if (fragbuf_len(msg) != 1 || fragbuf_read(msg, 0, &count, 1))
		return FRAGBUF_RQ_STREAM;
	atomic_add(count, &client->credits);
	return FRAGBUF_RQ_REPOST;
}

static int client_create(struct client *client, struct ib_pd *pd, struct rdma_cm_id *id)
{
	const struct fragbuf_chan_attr attr = {
		.name		= "stream",
		.depth		= 1,
		.send_size	= MESSAGE_SIZE,
		.recv_size	= MESSAGE_SIZE,
		.nr_recvs	= NR_CREDITS,
		.io		= { .max_len = LONGEST_IO, .max_segs = MAX_SEGS },
		.frag_size	= SZ_4K,
		.poll_ctx	= IB_POLL_DIRECT,
		.received	= received,
		.posted		= posted,
		.has_room	= grant_credits,
		.ctx		= client,
	};

	atomic_set(&client->credits, NR_CREDITS);
	client->chan = fragbuf_chan_create(pd, id, &attr);
	return PTR_ERR_OR_ZERO(client->chan);
}

/* The server has learnt the lasting key while connecting, and may use it after the first grant. */
static int client_start(struct client *client)
{
	struct fragbuf_req req = {};
	struct ib_reg_wr wr = {};
	int err;

	err = fragbuf_mr_prep_reg(client->pulse_mr, &wr);
	if (err)
		return err;
	err = fragbuf_sq_post(client->chan->sq, &req, &wr.wr, GFP_KERNEL);
	if (err)
		return err;
	fragbuf_sq_end(client->chan->sq, &req, NULL);
	err = fragbuf_chan_wait(client->chan, &req, client->timeout);
	if (err)
		return err;

	WRITE_ONCE(client->connected, true);
	fragbuf_chan_flush(client->chan);
	grant_credits(client);
	return 0;
}

static int take_credit(struct client *client)
{
	unsigned long since = jiffies;

	for (;;) {
		if (fragbuf_chan_poll(client->chan) & EPOLLERR)
			return -ENOTCONN;
		if (atomic_dec_if_positive(&client->credits) >= 0)
			return 0;
		if (time_after(jiffies, since + client->timeout))
			return -ETIMEDOUT;
		fragbuf_chan_flush(client->chan);
		usleep_range(100, 200);
	}
}

static int send_bytes(struct client *client, struct iov_iter *from)
{
	while (iov_iter_count(from)) {
		size_t left = iov_iter_count(from), part = min_t(size_t, left, MESSAGE_SIZE);
		int err = take_credit(client);

		if (err)
			return err;
		iov_iter_truncate(from, part);
		err = fragbuf_chan_send(client->chan, NULL, NULL, 0, from,
					part < left ? FRAGBUF_SEND_MORE : 0, GFP_KERNEL);
		iov_iter_reexpand(from, err ? left : left - part);
		if (err)
			return err;
	}
	return 0;
}

static int receive_bytes(struct client *client, struct iov_iter *to)
{
	while (iov_iter_count(to)) {
		ssize_t len = fragbuf_rq_read(client->chan->rq, to, client->timeout);

		if (len < 0)
			return len;
	}
	return 0;
}

/* Sends a command, and @data behind it if that is a source. The reply is the length moved. */
static int call(struct client *client, struct fragbuf_req *req, struct command *command,
		struct iov_iter *data)
{
	struct iov_iter iter;
	u32 reply;
	int err;

	err = take_credit(client);
	if (err)
		return err;
	err = fragbuf_chan_send(client->chan, req, command, sizeof(*command), NULL, 0, GFP_KERNEL);
	if (!err && data)
		err = send_bytes(client, data);
	if (err)
		return err;

	iov_iter_kvec(&iter, READ, &(struct kvec){ &reply, sizeof(reply) }, 1, sizeof(reply));
	err = receive_bytes(client, &iter);
	if (err)
		return err;
	return reply == command->len ? 0 : -EPROTO;
}

static int move_by_copy(struct client *client, struct command *command, struct iov_iter *iter)
{
	int err;

	command->len = iov_iter_count(iter);
	if (command->opcode == OP_WRITE)
		return call(client, NULL, command, iter);
	err = call(client, NULL, command, NULL);
	if (err)
		return err;
	return receive_bytes(client, iter);
}

static int move_in_place(struct client *client, struct command *command, struct iov_iter *iter)
{
	struct fragbuf_req req = {};
	ssize_t len;
	int err;

	command->nr_segs = MAX_SEGS;
	len = fragbuf_chan_map(client->chan, &req, iter, command->segs, &command->nr_segs,
			       GFP_KERNEL);
	if (len < 0)
		return len;
	command->len = len;

	err = call(client, &req, command, NULL);
	if (err) {
		/* The pages are the caller's again only once the wait has returned. */
		fragbuf_chan_cancel(client->chan, &req);
		fragbuf_chan_wait(client->chan, &req, client->timeout);
		return err;
	}
	fragbuf_chan_reply(client->chan, &req);
	return fragbuf_chan_wait(client->chan, &req, client->timeout);
}

/* Reads or writes the file, by the direction of @iter. Lengths are even. */
static int file_io(struct client *client, u32 offset, struct iov_iter *iter)
{
	while (iov_iter_count(iter)) {
		struct command command = {
			.opcode	= iov_iter_rw(iter) == WRITE ? OP_WRITE : OP_READ,
			.offset	= offset,
		};
		int err;

		if (iov_iter_count(iter) < ZERO_COPY_FROM)
			err = move_by_copy(client, &command, iter);
		else
			err = move_in_place(client, &command, iter);
		if (err)
			return err;
		offset += command.len;
	}
	return 0;
}

/* The server runs in a job. Its errors end it, and the client then times out. */
struct file_server {
	struct far_end *far;
	struct job *job;
	struct fragbuf_seg pulse;
	u8 *file, *message;
	u32 credits, to_grant;
	u32 copied, in_place;
	bool silent;
};

static int server_send(struct file_server *server, const void *data, size_t len);

/* Takes one message. Returns its length, which is 1 for a grant. */
static ssize_t server_take(struct file_server *server)
{
	ssize_t len;

	do
		len = far_take(server->far, server->message, HZ / 10);
	while (len == -ETIMEDOUT && !READ_ONCE(server->job->stop));
	if (len == 1)
		server->credits += server->message[0];
	return len;
}

static ssize_t server_take_data(struct file_server *server, void *data, size_t max)
{
	ssize_t len;
	u8 count;
	int err;

	do
		len = server_take(server);
	while (len == 1);
	if (len < 0)
		return len;
	if (len > max)
		return -EPROTO;
	memcpy(data, server->message, len);

	/* The client has nothing more to send after a command or a last piece, until it hears. */
	if (++server->to_grant < NR_CREDITS)
		return len;
	count = server->to_grant;
	server->to_grant = 0;
	err = server_send(server, &count, 1);
	return err ? err : len;
}

static int server_send(struct file_server *server, const void *data, size_t len)
{
	while (!server->credits)
		if (server_take(server) != 1)
			return -EPROTO;
	server->credits--;
	return far_send(server->far, data, len, 0);
}

static int serve_command(struct file_server *server, const struct command *command)
{
	bool reads = command->opcode == OP_READ;
	u8 *data = server->file + command->offset;
	size_t done = 0, part;
	ssize_t len;
	int err;

	if (command->opcode == OP_PING || command->nr_segs) {
		if (command->nr_segs)
			err = far_access(server->far, command->segs, command->nr_segs, data,
					 command->len, reads);
		else
			err = far_access(server->far, &server->pulse, 1, data, command->len, false);
		if (err)
			return err;
		done = command->len;
	}
	server->in_place += !!command->nr_segs;
	server->copied += !done;

	for (; !reads && done < command->len; done += len) {
		len = server_take_data(server, data + done, command->len - done);
		if (len < 0)
			return len;
	}
	err = server_send(server, &command->len, sizeof(command->len));
	for (; !err && done < command->len; done += part) {
		part = min_t(size_t, command->len - done, MESSAGE_SIZE);
		err = server_send(server, data + done, part);
	}
	return err;
}

static int run_server(struct job *job)
{
	struct file_server *server = job->arg;
	struct command command;
	ssize_t len;
	int err = 0;

	server->job = job;
	while (!err) {
		len = server_take_data(server, &command, sizeof(command));
		if (len != sizeof(command))
			return len < 0 ? len : -EPROTO;
		if (!READ_ONCE(server->silent))
			err = serve_command(server, &command);
	}
	return err;
}

struct mount_point {
	struct client client;
	struct file_server server;
	struct job *job;
};

static void end_client(void *data)
{
	struct mount_point *mnt = container_of(data, struct mount_point, server);

	far_hang_up(mnt->server.far);
	fragbuf_chan_destroy(mnt->client.chan);
	mnt->client.chan = NULL;
}

static struct mount_point *mount(void)
{
	struct mount_point *mnt = (struct mount_point *)scratch(sizeof(*mnt));
	struct file_server *server = &mnt->server;
	struct client *client = &mnt->client;

	client->timeout = PATIENCE;
	client->pulse = NEW_BUF(.size = 8, .dir = DMA_TO_DEVICE);
	CHECK_OK(fragbuf_write(client->pulse, 0, "I am up", 8));
	client->pulse_mr = kept_mr(fragbuf_register(client->pulse, 0, 8, IB_ACCESS_REMOTE_READ,
						    GFP_KERNEL));
	CHECK_OK(fragbuf_prep_remote(client->pulse));
	server->pulse = (struct fragbuf_seg){
		fragbuf_mr_iova(client->pulse_mr), 8, fragbuf_mr_rkey(client->pulse_mr)
	};
	server->file = random_data(FILE_SIZE);
	server->message = scratch(MESSAGE_SIZE);
	server->far = new_far_end(MESSAGE_SIZE, true);

	keep(server, end_client);
	CHECK_OK(client_create(client, env.pd, far_cm_id(server->far)));
	connect_far_end(server->far, client->chan->qp);
	CHECK_OK(client_start(client));
	mnt->job = start_job(run_server, server, -1);
	return mnt;
}

static void unmount(struct mount_point *mnt)
{
	if (completion_done(&mnt->job->done))
		FAIL("the server has ended with %d", mnt->job->result);
	far_hang_up(mnt->server.far);
	drop(mnt->job);
	drop(&mnt->server);
	check_qp_kept_the_rules(mnt->server.far);
}

static int user_io(struct mount_point *mnt, struct area *area, int rw, u32 offset, size_t len)
{
	struct iovec vec = { area->user + offset, len };
	struct iov_iter iter;

	iov_iter_init(&iter, rw, &vec, 1, len);
	return file_io(&mnt->client, offset, &iter);
}

static void reads_and_writes(void)
{
	static const u32 lengths[] = {
		256, MESSAGE_SIZE, ZERO_COPY_FROM - 256, ZERO_COPY_FROM,
		LONGEST_IO + 3 * MESSAGE_SIZE,
	};
	struct area *area = new_area(FILE_SIZE);
	u8 *want = scratch(FILE_SIZE), *got = scratch(FILE_SIZE);
	struct command ping = { .opcode = OP_PING, .len = 8 };
	struct mount_point *mnt = mount();
	u32 i;

	CHECK_OK(call(&mnt->client, NULL, &ping, NULL));
	CHECK(!strcmp(mnt->server.file, "I am up"));
	for (i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		u32 len = lengths[i % ARRAY_SIZE(lengths)];
		u32 offset = 256 * random_below((FILE_SIZE - len) / 256);

		randomize(want, len);
		area_put(area, KIND_IOVEC, offset, want, len);
		CHECK_OK(user_io(mnt, area, WRITE, offset, len));
		CHECK_BYTES(mnt->server.file + offset, want, len);

		randomize(mnt->server.file + offset, len);
		CHECK_OK(user_io(mnt, area, READ, offset, len));
		area_get(area, KIND_IOVEC, offset, got, len);
		CHECK_BYTES(got, mnt->server.file + offset, len);
	}
	CHECK_EQ(mnt->server.in_place, 8);
	CHECK_EQ(mnt->server.copied, 16);
	CHECK_OK(fragbuf_chan_wait(mnt->client.chan, NULL, PATIENCE));
	CHECK_EQ(usage().pinned_pages, 0);
	unmount(mnt);
}

/* Each of the client's waits ends: for the stream, for its pages, and for credits. */
static void silent_server(void)
{
	struct area *area = new_area(FILE_SIZE);
	struct mount_point *mnt = mount();

	CHECK_OK(user_io(mnt, area, READ, 0, 256));
	WRITE_ONCE(mnt->server.silent, true);
	mnt->client.timeout = HZ / 10;
	CHECK_EQ(user_io(mnt, area, READ, 0, 256), -ETIMEDOUT);
	CHECK_EQ(user_io(mnt, area, READ, 0, LONGEST_IO), -ETIMEDOUT);
	CHECK_EQ(usage().pinned_pages, 0);
	atomic_set(&mnt->client.credits, 0);
	CHECK_EQ(user_io(mnt, area, WRITE, 0, LONGEST_IO), -ETIMEDOUT);
	CHECK_EQ(usage().pinned_pages, 0);
	unmount(mnt);
}

const struct test_case chan_stream_cases[] = {
	CASE(reads_and_writes, ON_WIRE | ON_VARIED, "hns"),
	CASE(silent_server, ON_ANY),
	{}
};
