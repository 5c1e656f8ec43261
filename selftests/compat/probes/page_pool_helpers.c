// SPDX-License-Identifier: GPL-2.0
/* Absent if: page_pool/helpers.h */
#include <net/page_pool/helpers.h>

void *probe = page_pool_put_full_page;
