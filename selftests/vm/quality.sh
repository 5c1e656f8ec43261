# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests themselves are worth: "make coverage" and "make mutants".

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

# notices SETUP FILE SED-SCRIPT: with that change, a case fails in that guest.
notices()
{
	local file=$BUILD/src/$2

	mirror_sources "$BUILD"
	rm "$file"
	sed -e "$3" "$TOP/src/$2" >"$file"
	! cmp -s "$file" "$TOP/src/$2" || die "that changes nothing in $2"
	kernel_make "$BUILD" modules

	GUESTS=()
	TEST=cases SETUP=$1 start_guests
	wait
	grep '^  not ok' "$OUT/logs/$KERNEL_NAME-$1.ktap" | awk '{ print $4 }' | sort -u | xargs >"$OUT/noticed"
	grep -q '[a-z]' "$OUT/noticed"
}

# mutant NAME SETUP FILE SED-SCRIPT
mutant()
{
	eval "$1() { notices $(printf '%q ' "${@:2}"); }"
	: >"$OUT/noticed"
	check "$1"
	fold -s -w 96 "$OUT/noticed" | sed 's/^/#   /'
}

mutants()
{
	use_kernel 6.12
	build_modules
	trap 'mirror_sources "$BUILD"' EXIT

	mutant no_sync_for_device bounce dma.c '/^void fragbuf_sync_for_device/,/^}/s/^\tfor/\treturn; for/'
	mutant no_sync_for_cpu bounce handover.c '/fragbuf_sync_for_cpu/d'
	mutant no_sync_of_zeroes bounce dma.c 's/if (buf->flags & FRAGBUF_F_SYNC)$/if (0)/'
	mutant no_sync_at_registration bounce mr.c '/fragbuf_publish/d'
	mutant no_sync_of_a_freed_slice bounce slice.c '/fragbuf_flush(view)/d'
	mutant no_two_way_mapping bounce alloc.c 's/!fragbuf_loses_zeroes(buf)/1/'
	mutant no_unmap iommu alloc.c '/fragbuf_unmap(buf, i, span)/d'
	mutant no_unmap_of_a_wrap iommu wrap.c '/fragbuf_unmap(buf, i, /d'
	mutant no_unpin iommu extract.c '/unpin_user_pages_dirty_lock/d'
	mutant no_clearing iommu dma.c '/memset/d'
	mutant no_clearing_when_recycled iommu pool_cache.c '/buf->clean = 0/d'
	mutant no_short_registration_check iommu window.c 's/return -EIO/return 0/'
	mutant no_new_list_for_a_new_key iommu handover.c 's/ && buf->sge\[0\].lkey == lkey//'
	finish_checks
}
