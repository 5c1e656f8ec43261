// SPDX-License-Identifier: GPL-2.0
/* The symbols by which <fragbuf/abi.h> ties a client to fragbuf.ko. A vendored copy has none. */
#include <fragbuf/abi.h>

const char __FRAGBUF_ABI;
EXPORT_SYMBOL_GPL(__FRAGBUF_ABI);
const char __FRAGBUF_RELEASE;
EXPORT_SYMBOL_GPL(__FRAGBUF_RELEASE);
