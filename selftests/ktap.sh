# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Writes KTAP, for the test programs and for the scripts that run them.

ktap_count=0 ktap_failed=0 ktap_skipped=0

# ktap_begin [SUBTEST]
# shellcheck disable=SC2120 # it is optional
ktap_begin()
{
	echo "KTAP version 1"
	[ $# = 0 ] || echo "# Subtest: $1"
}

ktap_pass()
{
	ktap_count=$((ktap_count + 1))
	echo "ok $ktap_count $1"
}

ktap_fail()
{
	ktap_count=$((ktap_count + 1)) ktap_failed=$((ktap_failed + 1))
	echo "not ok $ktap_count $1"
}

# ktap_skip NAME REASON
ktap_skip()
{
	ktap_skipped=$((ktap_skipped + 1))
	ktap_pass "$1 # SKIP${2:+ $2}"
}

# ktap_skip_all REASON: all that a program prints if it cannot run.
ktap_skip_all()
{
	ktap_begin
	echo "1..0 # SKIP $1"
}

# Passes on standard input as diagnostics.
ktap_comment()
{
	sed 's/^/# /'
}

# Passes on a subtest's KTAP, each line as soon as it comes.
ktap_nest()
{
	while IFS= read -r ktap_line; do
		printf '  %s\n' "$ktap_line"
	done
}

# Fails if a test has.
ktap_end()
{
	echo "1..$ktap_count"
	[ $ktap_failed = 0 ]
}
