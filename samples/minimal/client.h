/* SPDX-License-Identifier: GPL-2.0 */
/* The smallest whole client of fragbuf: its wire format and its calls. */
#ifndef MINIMAL_CLIENT_H
#define MINIMAL_CLIENT_H

#include <linux/xarray.h>
#include <fragbuf/fragbuf.h>

#define MY_MAX_MESSAGE	256

enum my_opcode { MY_READ, MY_WRITE, MY_REPLY, MY_NOTE };

/* Every message starts with this. A reply repeats the id, and its len is the bytes moved. */
struct my_header {
	__le32 opcode;
	__le32 id;
	__le64 pos;
	__le64 addr;
	__le32 rkey;
	__le32 len;
};

struct my_client {
	struct fragbuf_chan *chan;
	struct xarray calls;		/* the calls under way, by id */
	u32 next_id;
	void (*got_note)(struct my_client *client, struct fragbuf *msg);
};

int my_create(struct my_client *client, struct ib_pd *pd, struct rdma_cm_id *id,
	      void (*got_note)(struct my_client *client, struct fragbuf *msg));
ssize_t my_read_write(struct my_client *client, u64 pos, struct iov_iter *iter);
int my_send_note(struct my_client *client, struct iov_iter *text);
void my_destroy(struct my_client *client);

#endif /* MINIMAL_CLIENT_H */
