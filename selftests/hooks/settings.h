/* SPDX-License-Identifier: GPL-2.0 */
/* The values that a person types into the hooks. */
#ifndef FRAGBUF_TEST_SETTINGS_H
#define FRAGBUF_TEST_SETTINGS_H

#include <linux/types.h>

#include "transfer.h"

/* Each returns 0, or an errno with the reason in @why. @text has been trimmed. */
int parse_size(const char *text, size_t *size, const char **why);
int parse_path(const char *text, enum transfer_path *path, const char **why);

/* Drops blanks, line ends and a byte-order mark from the ends of @text, in place. */
char *trim_setting(char *text);
const char *path_name(enum transfer_path path);

#endif /* FRAGBUF_TEST_SETTINGS_H */
