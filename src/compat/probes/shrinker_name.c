// SPDX-License-Identifier: GPL-2.0
/* Absent if: register_shrinker|too many arguments */
#include <linux/mm.h>

int probe(struct shrinker *shrinker)
{
	return register_shrinker(shrinker, "name");
}
