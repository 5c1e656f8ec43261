// SPDX-License-Identifier: GPL-2.0
/*
 * Counts what an operation on a mount costs its client. The guest has one CPU and a clock that
 * counts instructions, and also runs the server and the mlx5 model.
 *
 * usage: mount_cost read|write|getattr FILE BYTES
 *
 * Prints the instructions for one direct I/O of BYTES, or for one statx() that asks the server.
 * They are the run time of all tasks but the server's and the model's.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/stat.h>

#define MIB		(1024 * 1024)
#define FILE_BYTES	(8 * MIB)
/* The operations of one run. */
#define COUNT		64
#define RUNS		5

static const char *what;
static char *buffer;
static int fd, len;

static void work(void)
{
	int flags = AT_EMPTY_PATH | AT_STATX_FORCE_SYNC;
	struct statx status;
	int i;

	for (i = 0; i < COUNT; i++) {
		off_t at = (off_t)i * len % FILE_BYTES;
		bool done;

		if (!strcmp(what, "read"))
			done = pread(fd, buffer, len, at) == len;
		else if (!strcmp(what, "write"))
			done = pwrite(fd, buffer, len, at) == len;
		else
			done = !statx(fd, "", flags, STATX_SIZE, &status);
		if (!done)
			err(1, "%s", what);
	}
}

/* Returns false if the task has ended. */
static bool read_task(const char *dir, const char *name, char *line, int size)
{
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	file = fopen(path, "r");
	if (!file)
		return false;
	line = fgets(line, size, file);
	fclose(file);
	return line;
}

static bool is_clients(const char *name)
{
	return strcmp(name, "nfsd\n") && strcmp(name, "9p-relay\n") && strcmp(name, "diod\n") &&
	       strcmp(name, "mlx5-engine\n");
}

/* How long the client's tasks have run. This one is left out, since reading /proc costs much. */
static long long others_ns(void)
{
	char name[64], times[64];
	long long ns = 0;
	glob_t tasks;
	size_t i;

	if (glob("/proc/[0-9]*/task/*", 0, NULL, &tasks))
		errx(1, "/proc has no tasks");
	for (i = 0; i < tasks.gl_pathc; i++) {
		const char *dir = tasks.gl_pathv[i];
		int tid = atoi(strrchr(dir, '/') + 1);

		if (tid != getpid() && read_task(dir, "comm", name, sizeof(name)) &&
		    is_clients(name) && read_task(dir, "schedstat", times, sizeof(times)))
			ns += atoll(times);
	}
	globfree(&tasks);
	return ns;
}

static long long own_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
	const long long *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

/* The median run, since unrelated work can add to a run, and a worker that ends takes from it. */
static double cost(void)
{
	long long runs[RUNS];
	int run;

	for (run = 0; run < RUNS; run++) {
		runs[run] = -others_ns();
		runs[run] -= own_ns();
		work();
		runs[run] += own_ns();
		runs[run] += others_ns();
	}
	qsort(runs, RUNS, sizeof(*runs), by_value);
	return (double)runs[RUNS / 2] / COUNT;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: mount_cost read|write|getattr FILE BYTES");
	what = argv[1];
	len = atoi(argv[3]);
	fd = open(argv[2], O_RDWR | O_DIRECT);
	buffer = aligned_alloc(getpagesize(), MIB);
	if (fd < 0 || !buffer)
		err(1, "%s", argv[2]);
	memset(buffer, 1, MIB);
	work();
	return printf("%.0f\n", cost()) < 0;
}
