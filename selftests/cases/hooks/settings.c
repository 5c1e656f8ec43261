// SPDX-License-Identifier: GPL-2.0
/* The hooks' parser, against text that is put together at random. */
#include <linux/ctype.h>

#include "helpers.h"
#include "hooks/settings.h"

static const char *some_blanks(void)
{
	static const char * const blanks[] = { "", "", " ", "\t", "  \r\n", "\n" };

	return blanks[random_below(ARRAY_SIZE(blanks))];
}

static void well_formed_sizes(void)
{
	static const char *const units[] = { "", "k", "K", " K", "KiB", "m", "M", "mib", "g", "G" };
	static const u8 shifts[] = { 0, 10, 10, 10, 10, 20, 20, 20, 30, 30 };
	u32 i;

	for (i = 0; i < env.calls / 5; i++) {
		u32 unit = random_below(ARRAY_SIZE(units));
		u64 number = prandom_u32_state(&env.random) >> random_below(32);
		bool fits = number << shifts[unit] <= SZ_1G;
		size_t size = 77;
		const char *why;
		char text[64];

		snprintf(text, sizeof(text), "%s%0*llu%s%s", some_blanks(), random_below(12),
			 number, units[unit], some_blanks());
		CHECK_EQ(parse_size(trim_setting(text), &size, &why), fits ? 0 : -ERANGE);
		CHECK_EQ(size, fits ? number << shifts[unit] : 77);
	}
}

/* The same grammar, read from the other end. Returns -1 for no size and SZ_2G for too much. */
static s64 reference_size(const char *text)
{
	size_t len = strlen(text), i;
	u64 value = 0, factor = 1;
	size_t unit = len - (len > 3 && !strcasecmp(text + len - 2, "ib") ? 3 : 1);

	if (len && strchr("kKmMgG", text[unit])) {
		factor = strchr("kK", text[unit]) ? SZ_1K :
			 strchr("mM", text[unit]) ? SZ_1M : SZ_1G;
		for (len = unit; len && isspace(text[len - 1]); len--)
			;
	}
	if (!len || strspn(text, "0123456789") != len)
		return -1;
	for (i = 0; i < len; i++)
		value = min_t(u64, value * 10 + text[i] - '0', SZ_2G);
	return value * factor > SZ_1G ? SZ_2G : value * factor;
}

static void random_text(void)
{
	static const char * const words[] = {
		"0", "1", "64", "4096", "99999999999", "k", "M", "G", "iB", "B", " ", "\r\n",
		"-", "+", ".", ",", "0x", "e", "\xef\xbb\xbf", "\xff", "_",
		"send", "READ", "Write", "rdma",
	};
	u32 i, n;

	for (i = 0; i < env.calls / 5; i++) {
		enum transfer_path path = PATH_SEND;
		const char *why = NULL, *text;
		char raw[80] = "";
		size_t size = 77;
		s64 want;
		int err;

		for (n = random_below(5); n; n--)
			strlcat(raw, words[random_below(ARRAY_SIZE(words))], sizeof(raw));
		text = trim_setting(raw);
		want = reference_size(text);
		err = want < 0 ? -EINVAL : want > SZ_1G ? -ERANGE : 0;
		if (parse_size(text, &size, &why) != err || size != (err ? 77 : want) || !why)
			FAIL("\"%*pE\" is misread", (int)strlen(text), text);

		n = strlen(text);
		if (parse_path(text, &path, &why))
			CHECK(strcmp(text, "send") && strcmp(text, "READ") &&
			      strcmp(text, "rdma Write"));
		else
			CHECK(n >= strlen(path_name(path)) &&
			      !strcasecmp(text + n - strlen(path_name(path)), path_name(path)) &&
			      !strpbrk(text, "0123456789kMGB.,+"));
	}
}

const struct test_case hooks_settings_cases[] = {
	CASE(well_formed_sizes, ON_ADAPTER),
	CASE(random_text, ON_ADAPTER),
	{}
};
