// SPDX-License-Identifier: GPL-2.0
/* The values that a person types into the hooks. */
#include <linux/ctype.h>
#include <linux/kernel.h>
#include <linux/overflow.h>
#include <linux/string.h>

#include "settings.h"

static const char * const path_names[] = {
	[PATH_SEND]		= "send",
	[PATH_READ]		= "read",
	[PATH_WRITE]		= "write",
	[PATH_IO_READ]		= "io-read",
	[PATH_IO_WRITE]		= "io-write",
	[PATH_REGION_READ]	= "region-read",
	[PATH_REGION_WRITE]	= "region-write",
};

const char *path_name(enum transfer_path path)
{
	return path_names[path];
}

char *trim_setting(char *text)
{
	return strim(text + str_has_prefix(text, "\xef\xbb\xbf"));
}

/* Not memparse(), which reads "064K" as octal, wraps around and ignores what follows. */
int parse_size(const char *text, size_t *size, const char **why)
{
	static const char units[] = "kmg";
	size_t value = 0, factor = 1;
	bool overflow = false;
	const char *unit;

	*why = "expected a whole number of bytes, with K, M or G behind it if you like";
	if (!isdigit(*text))
		return -EINVAL;
	for (; isdigit(*text); text++)
		overflow |= check_mul_overflow(value, (size_t)10, &value) ||
			    check_add_overflow(value, (size_t)(*text - '0'), &value);

	text = skip_spaces(text);
	unit = *text ? strchr(units, tolower(*text)) : NULL;
	if (unit) {
		factor <<= 10 * (unit - units + 1);
		text += strcasecmp(text + 1, "iB") ? 1 : 3;
	}
	if (*text)
		return -EINVAL;

	if (overflow || check_mul_overflow(value, factor, &value) || value > FRAGBUF_MAX_SIZE) {
		*why = "the most is 1G";
		return -ERANGE;
	}
	*size = value;
	return 0;
}

/* Steps over @word and the blanks or dashes behind it, if @text starts with it. */
static bool skip_word(const char **text, const char *word)
{
	if (strncasecmp(*text, word, strlen(word)))
		return false;
	*text += strlen(word);
	*text += strspn(*text, " \t_-");
	return true;
}

int parse_path(const char *text, enum transfer_path *path, const char **why)
{
	enum transfer_path i;
	bool io, region;

	skip_word(&text, "rdma");
	io = skip_word(&text, "io") || skip_word(&text, "i/o");
	region = skip_word(&text, "region");
	for (i = 0; i < ARRAY_SIZE(path_names); i++) {
		const char *name = path_names[i];

		if (skip_word(&name, "io") == io && skip_word(&name, "region") == region &&
		    !strcasecmp(text, name)) {
			*path = i;
			return 0;
		}
	}
	*why = "expected send, read, write, io-read, io-write, region-read or region-write";
	return -EINVAL;
}
