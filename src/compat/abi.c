// SPDX-License-Identifier: GPL-2.0
/* What a client that was compiled with these headers refers to. Only fragbuf.ko has this file. */
#include <fragbuf/abi.h>

const char __FRAGBUF_ABI;
EXPORT_SYMBOL_GPL(__FRAGBUF_ABI);
const char __FRAGBUF_RELEASE;
EXPORT_SYMBOL_GPL(__FRAGBUF_RELEASE);
