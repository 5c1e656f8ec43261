// SPDX-License-Identifier: GPL-2.0
/* One registration over an arena. It is here because view/ and mr/ do not know each other. */
#include <fragbuf/arena.h>
#include <fragbuf/mr.h>

#include "../buffer/buffer.h"
#include "../view/arena.h"

struct fragbuf_mr *fragbuf_arena_register(struct fragbuf_arena *arena, int access, gfp_t gfp)
{
	return fragbuf_register(arena->memory, 0, arena->memory->size, access, gfp);
}
EXPORT_SYMBOL_GPL(fragbuf_arena_register);
