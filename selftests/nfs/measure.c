// SPDX-License-Identifier: GPL-2.0
/*
 * Counts what a workload costs a guest that has one CPU, and a clock that counts instructions.
 *
 * usage: nfs-measure read|write|getattr FILE COUNT MODULE...
 *
 * Prints the instructions of the whole guest for one MiB of direct I/O, or for one GETATTR.
 * It then runs the workload again while it samples call chains. By those it estimates two more
 * figures: what is left outside Soft-RoCE and the network stack, and how much of that is in the
 * MODULEs, which are the transport's, or in what they call.
 *
 * Soft-RoCE's post of a send counts as its caller's. No sample is taken while interrupts are off,
 * so for a caller that posts like that it could not be told apart.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MIB		(1024 * 1024)
#define FILE_MIBS	8
#define RUNS		5
/* A prime, so that the samples keep in step with no loop. */
#define PERIOD_NS	20011
#define SAMPLED_RUNS	16
#define RING_BYTES	(64 * MIB)
#define MAX_SYMBOLS	400000

/* A sample belongs to the last of these that any of its frames does. */
enum part { OTHER, TRANSPORT, IDLE, DRIVER, NETWORK, NR_PARTS };

static struct symbol {
	__u64 addr;
	enum part part;
	bool posts;
} symbols[MAX_SYMBOLS];

static size_t nr_symbols;
static char *buffer;

static bool is_in(const char *name, char *const *list)
{
	while (*list && strcmp(name, *list))
		list++;
	return *list;
}

static int by_address(const void *a, const void *b)
{
	const struct symbol *x = a, *y = b;

	return (x->addr > y->addr) - (x->addr < y->addr);
}

static void read_symbols(char *const *transport)
{
	/* No device but the network's interrupts while a workload runs. */
	static char *const network[] = {
		"virtio_net", "net_rx_action", "net_tx_action", "asm_common_interrupt", NULL
	};
	FILE *file = fopen("/proc/kallsyms", "r");
	char line[1024], name[512], module[64];

	while (file && nr_symbols < MAX_SYMBOLS && fgets(line, sizeof(line), file)) {
		struct symbol *symbol = &symbols[nr_symbols];

		module[0] = '\0';
		if (sscanf(line, "%llx %*[tT] %511s [%63[^]]", &symbol->addr, name, module) < 2)
			continue;
		symbol->posts = !strcmp(name, "rxe_post_send");
		if (is_in(name, network) || is_in(module, network))
			symbol->part = NETWORK;
		else if (!strcmp(module, "rdma_rxe"))
			symbol->part = DRIVER;
		else if (!strcmp(name, "default_idle_call"))
			symbol->part = IDLE;
		else
			symbol->part = is_in(module, transport) ? TRANSPORT : OTHER;
		nr_symbols++;
	}
	if (!nr_symbols || nr_symbols == MAX_SYMBOLS)
		errx(1, "/proc/kallsyms has %zu functions", nr_symbols);
	fclose(file);
	qsort(symbols, nr_symbols, sizeof(*symbols), by_address);
}

static const struct symbol *symbol_at(__u64 addr)
{
	static const struct symbol unknown;
	size_t low = 0, high = nr_symbols;

	if (addr >= PERF_CONTEXT_MAX || addr < symbols[0].addr)
		return &unknown;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (symbols[middle].addr <= addr)
			low = middle;
		else
			high = middle;
	}
	return &symbols[low];
}

static void work(const char *what, int fd, int count)
{
	int flags = AT_EMPTY_PATH | AT_STATX_FORCE_SYNC;
	struct statx status;
	int i;

	for (i = 0; i < count; i++) {
		off_t at = (off_t)(i % FILE_MIBS) * MIB;
		bool done;

		if (!strcmp(what, "read"))
			done = pread(fd, buffer, MIB, at) == MIB;
		else if (!strcmp(what, "write"))
			done = pwrite(fd, buffer, MIB, at) == MIB;
		else
			done = !statx(fd, "", flags, STATX_SIZE, &status);
		if (!done)
			err(1, "%s", what);
	}
}

/* Nanoseconds that the CPU has not been idle. */
static long long busy(void)
{
	FILE *file = fopen("/proc/timer_list", "r");
	long long ns = 0, value;
	char line[256];

	if (!file)
		err(1, "/proc/timer_list");
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, "now at %lld", &value) == 1)
			ns += value;
		else if (sscanf(line, " .idle_sleeptime : %lld", &value) == 1 ||
			 sscanf(line, " .iowait_sleeptime: %lld", &value) == 1)
			ns -= value;
	}
	fclose(file);
	return ns;
}

/* The least of several runs, as timers and packets that are sent again only ever add. */
static double cost(const char *what, int fd, int count)
{
	long long least = 0;
	int run;

	for (run = 0; run < RUNS; run++) {
		long long first = busy(), start = busy(), spent;

		work(what, fd, count);
		spent = busy() - start - (start - first);
		if (!run || spent < least)
			least = spent;
	}
	return (double)least / count;
}

static void count_samples(const struct perf_event_mmap_page *ring, long samples[NR_PARTS])
{
	const char *at = (const char *)ring + ring->data_offset, *end = at + ring->data_head;

	if (ring->data_head > RING_BYTES - 4096)
		errx(1, "samples were lost: the ring is full");
	while (at < end) {
		const struct perf_event_header *header = (const void *)at;
		const __u64 *chain = (const void *)(header + 1);
		enum part part = OTHER;
		__u64 i;

		if (header->type != PERF_RECORD_SAMPLE)
			errx(1, "samples were lost: there is a record of type %u", header->type);
		for (i = 1; i <= chain[0]; i++) {
			const struct symbol *symbol = symbol_at(chain[i]);

			if (symbol->posts && part <= DRIVER)
				part = OTHER;
			else if (symbol->part > part)
				part = symbol->part;
		}
		samples[part]++;
		at += header->size;
	}
}

static void sample(const char *what, int fd, int count, long samples[NR_PARTS])
{
	struct perf_event_attr attr = {
		.size			= sizeof(attr),
		.type			= PERF_TYPE_SOFTWARE,
		.config			= PERF_COUNT_SW_CPU_CLOCK,
		.sample_period		= PERIOD_NS,
		.sample_type		= PERF_SAMPLE_CALLCHAIN,
		.exclude_callchain_user	= 1,
		.disabled		= 1,
	};
	int event = syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
	size_t len = RING_BYTES + getpagesize();
	void *ring = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (ring == MAP_FAILED)
		err(1, "perf_event_open");
	ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
	work(what, fd, count);
	ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
	count_samples(ring, samples);
	munmap(ring, len);
	close(event);
}

int main(int argc, char **argv)
{
	long samples[NR_PARTS] = {}, outside;
	int fd, count, run;
	double whole, each;

	if (argc < 5)
		errx(2, "usage: nfs-measure read|write|getattr FILE COUNT MODULE...");
	count = atoi(argv[3]);
	fd = open(argv[2], O_RDWR | O_CREAT | O_DIRECT, 0600);
	buffer = aligned_alloc(getpagesize(), MIB);
	if (fd < 0 || !buffer)
		err(1, "%s", argv[2]);
	memset(buffer, 1, MIB);
	work(argv[1], fd, count);

	whole = cost(argv[1], fd, count);
	read_symbols(argv + 4);
	for (run = 0; run < SAMPLED_RUNS; run++)
		sample(argv[1], fd, count, samples);
	outside = samples[OTHER] + samples[TRANSPORT];
	each = whole / (outside + samples[DRIVER] + samples[NETWORK]);
	return printf("%.0f %.0f %.0f %ld %ld\n", whole, each * outside, each * samples[TRANSPORT],
		      outside, samples[TRANSPORT]) < 0;
}
