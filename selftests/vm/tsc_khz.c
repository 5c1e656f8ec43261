// SPDX-License-Identifier: GPL-2.0
/* Prints the rate of the host's time-stamp counter, which an emulated guest reads as its own. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

struct reading {
	double ms;
	unsigned long long ticks;
};

/* A busy host may run something else between the two clocks, so this takes the closest pair. */
static struct reading read_clocks(void)
{
	unsigned long long closest = -1;
	struct reading best = {};
	int i;

	for (i = 0; i < 100; i++) {
		unsigned long long before = __builtin_ia32_rdtsc(), gap;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		gap = __builtin_ia32_rdtsc() - before;
		if (gap < closest) {
			closest = gap;
			best = (struct reading){ now.tv_sec * 1e3 + now.tv_nsec / 1e6, before };
		}
	}
	return best;
}

int main(void)
{
	struct reading first = read_clocks(), last;

	usleep(20000);
	last = read_clocks();
	printf("%.0f\n", (last.ticks - first.ticks) / (last.ms - first.ms));
	return 0;
}
