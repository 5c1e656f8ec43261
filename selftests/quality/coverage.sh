# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make coverage".

COVERAGE_FLOOR=95

# Prints "COUNT FILE:LINE: TEXT" for each line of src/ that has code, once for each guest.
counted_lines()
{
	local name dir=$OUT/gcov

	for name in $(setups | cut -d ' ' -f 1); do
		rm -rf "$dir"
		mkdir "$dir"
		base64 -d "$OUT/logs/debug-$name.tar.b64" | tar -C "$dir" -xz
		(cd "$BUILD" && find src -name '*.gcno' -exec cp --parents -t "$dir$BUILD_ALIAS" {} +)
		find "$dir" -name '*.gcda' -exec gcov --stdout {} \; 8<"$BUILD"
	done | awk -F : -v src="$BUILD_ALIAS/src/" '
		$3 == "Source" {
			file = index($4, src) == 1 ? "src/" substr($4, length(src) + 1) : ""
			while (sub(/\/(\.|[a-z]+\/\.\.)\//, "/", file))
				;
		}
		file && $1 !~ /-$/ && $2 + 0 > 0 {
			text = $0
			sub(/^[^:]*:[^:]*:[ \t]*/, "", text)
			print $1 + 0, file ":" $2 + 0 ":", text
		}'
}

# Whether the last "make test-debug" was whole, has passed, and ran this build.
has_counts()
{
	[[ -e $OUT/logs/debug.whole ]] &&
		[[ -z $(find "$BUILD" -name '*.ko' ! -path '*/guest-*' -newer "$OUT/logs/debug.whole") ]]
}

coverage()
{
	use_kernel debug
	build_modules
	if ! has_counts && ! TEST='' SETUP='' run_tests debug >"$OUT/logs/coverage.ktap"; then
		grep -E '^ *(not ok|#) ' "$OUT/logs/coverage.ktap" | grep -v '# Subtest: ' >&2
		die "the tests failed; see $OUT/logs/coverage.ktap"
	fi
	coverage_of_last_run
}

coverage_of_last_run()
{
	use_kernel debug
	BUILD=$OUT/debug
	counted_lines | awk -v floor=$COVERAGE_FLOOR '
		{ runs[$2] += $1; text[$2] = substr($0, length($1) + 2) }
		END {
			for (line in runs) {
				total++
				if (runs[line])
					reached++
				else
					print text[line] | "sort -t : -k 1,1 -k 2,2n"
			}
			close("sort -t : -k 1,1 -k 2,2n")
			printf "%d of %d lines in src/ are reached: %.1f%%\n", reached, total,
			       100 * reached / total
			exit 100 * reached < floor * total
		}'
}
