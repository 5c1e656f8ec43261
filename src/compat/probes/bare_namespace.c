// SPDX-License-Identifier: GPL-2.0
/* Absent if: expected|bare_word|implicit|static assertion */
#include <linux/module.h>

MODULE_IMPORT_NS(bare_word);
