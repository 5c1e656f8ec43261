// SPDX-License-Identifier: GPL-2.0
/* System calls that a shell cannot make. For the hooks, their size must be 10000. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <linux/capability.h>

#define TOTAL 30011

static void expect(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "expected %s (errno: %s)\n", what, strerror(errno));
	exit(1);
}

static void odd_segments(const char *path)
{
	static const size_t lengths[] = { 1, 0, 4095, 4097, 7, 0, 9999, 1, 11811 };
	static char sent[TOTAL], got[TOTAL + 1];
	int fd = open(path, O_RDWR | O_TRUNC), count = 0;
	struct iovec iov[16];
	size_t done;

	for (done = 0; done < TOTAL; done++)
		sent[done] = rand();
	for (done = 0; done < TOTAL; done += lengths[count++])
		iov[count] = (struct iovec){ sent + done, lengths[count] };

	expect(writev(fd, iov, count) == TOTAL, "writev to take everything");
	expect(pread(fd, got, sizeof(got), 0) == TOTAL, "as much to arrive");
	expect(!memcmp(sent, got, TOTAL), "the same bytes");
	close(fd);
}

/* More separate pieces than one message has keys for, or an I/O has room for. */
static void scattered_segments(const char *path)
{
	enum { PIECES = 50, PIECE = 100, STRIDE = 256 };
	static char memory[PIECES * STRIDE], got[PIECES * PIECE + 1];
	int fd = open(path, O_RDWR | O_TRUNC), i;
	struct iovec iov[PIECES];

	for (i = 0; i < PIECES * STRIDE; i++)
		memory[i] = rand();
	for (i = 0; i < PIECES; i++)
		iov[i] = (struct iovec){ .iov_base = memory + i * STRIDE, .iov_len = PIECE };

	expect(writev(fd, iov, PIECES) == PIECES * PIECE, "writev to take every piece");
	expect(pread(fd, got, sizeof(got), 0) == PIECES * PIECE, "every piece to arrive");
	for (i = 0; i < PIECES; i++)
		expect(!memcmp(got + i * PIECE, iov[i].iov_base, PIECE), "the same pieces");
	close(fd);
}

static void page_unmapped_halfway(const char *path, int pinned)
{
	size_t page = sysconf(_SC_PAGESIZE), good = (15000 / page + 1) * page;
	char *memory = mmap(NULL, good + page, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = open(path, O_RDWR | O_TRUNC);
	static char got[20000];

	expect(memory != MAP_FAILED && !munmap(memory + good, page), "memory with a hole");
	memset(memory, 'x', good);

	expect(write(fd, memory + good - 2000, 4000) < 0 && errno == EFAULT, "EFAULT");
	expect(pread(fd, got, sizeof(got), 0) == 0, "nothing to arrive");

	if (pinned) {
		expect(write(fd, memory + good - 15000, 17000) < 0 && errno == EFAULT, "no region");
		expect(pread(fd, got, sizeof(got), 0) == 0, "no message");
		close(fd);
		return;
	}

	/* The first message is whole, and the second runs into the hole. */
	expect(write(fd, memory + good - 15000, 17000) == 10000, "a short write");
	expect(pread(fd, got, sizeof(got), 0) == 10000, "one message to arrive");
	expect(!memcmp(got, memory, 10000), "its bytes");
	close(fd);
}

/* Root without its capabilities passes the file's mode, and so meets the hooks' own check. */
static void unprivileged(const char *path)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = {};

	expect(!syscall(SYS_capset, &header, none), "to drop capabilities");
	expect(open(path, O_RDONLY) < 0 && errno == EPERM, "EPERM");
}

static void send_file(const char *from, const char *to)
{
	int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	ssize_t sent;

	while ((sent = sendfile(out, in, NULL, 1 << 20)))
		expect(sent > 0, "sendfile to work");
	expect(!close(out), "to close the copy");
}

/* Nothing touches the mapping first, so the write itself takes the page faults. */
static void write_mapped(const char *from, const char *to)
{
	int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	off_t len = lseek(in, 0, SEEK_END);
	void *data = mmap(NULL, len, PROT_READ, MAP_PRIVATE, in, 0);

	expect(data != MAP_FAILED, "to map the file");
	expect(write(out, data, len) == len, "to write all of it");
	expect(!close(out), "to close the copy");
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--page-size"))
		return printf("%ld\n", sysconf(_SC_PAGESIZE)) < 0;
	if (argc == 3 && !strcmp(argv[1], "--unprivileged")) {
		unprivileged(argv[2]);
		return 0;
	}
	if (argc == 4 && !strcmp(argv[1], "--sendfile")) {
		send_file(argv[2], argv[3]);
		return 0;
	}
	if (argc == 4 && !strcmp(argv[1], "--write-mapped")) {
		write_mapped(argv[2], argv[3]);
		return 0;
	}
	expect(argc == 2 || (argc == 3 && !strcmp(argv[1], "--pinned")),
	       "[--unprivileged|--pinned] DATA-FILE, --sendfile|--write-mapped FROM TO, or --page-size");
	odd_segments(argv[argc - 1]);
	scattered_segments(argv[argc - 1]);
	page_unmapped_halfway(argv[argc - 1], argc == 3);
	return 0;
}
