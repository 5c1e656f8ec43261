# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make lint".

# sources FIND-TEST...: the files of the project that match.
sources()
{
	(cd "$TOP" && find . \( -name .git -o -name .build \) -prune -o -type f \( "$@" \) \
		! -name '*.mod.c' ! -name '*-probes.h' ! -path '*-probes.h.d/*' -printf '%P\n' | sort)
}

checkpatch()
{
	local run=("$SOURCE/scripts/checkpatch.pl" --no-tree --strict --terse --no-summary --show-types)

	cd "$TOP"
	trap 'rm -f .checkpatch-camelcase.*' EXIT
	# This one has to name the 9P core's "Connected" and "Disconnected".
	"${run[@]}" --ignore CAMELCASE -f samples/9p/conn.c
	sources -name '*.[ch]' ! -path ./samples/9p/conn.c | xargs -n 8 -P "$(nproc)" "${run[@]}" -f
}

shell_scripts()
{
	cd "$TOP"
	# The scripts beside this one are parts of "run", and are checked with it.
	shellcheck -x --check-sourced selftests/vm/run
	sources -name '*.sh' -o -name run -o -name init -o -name dkms.conf |
		grep -v '^selftests/vm/\([^/]*\.sh\|run\)$' | xargs shellcheck -x
}

sparse_and_w1()
{
	use_kernel 6.12
	mirror_sources "$OUT/lint"
	find "$OUT/lint" -name '*.o' -delete
	kernel_make "$OUT/lint" W=1 C=1 FRAGBUF_TESTS=n modules >"$OUT/lint/make.log" 2>&1
	grep -q 'CHECK.*src/pool/pool.c' "$OUT/lint/make.log"
	! grep -E '(warning|error):' "$OUT/lint/make.log" | grep -v 'compiler differs' || false
}

kernel_doc()
{
	"$SOURCE/scripts/kernel-doc" -none -Werror -Wall "$TOP"/include/fragbuf/*.h "$TOP"/src/*.h
}

version_checks_only_in_compat()
{
	cd "$TOP"
	! sources -name '*.[ch]' | grep -v /compat/ | xargs grep -nE '^#\s*if|LINUX_VERSION_CODE' |
		grep -vE '#ifndef \w+_H$|trace.h' || false
}

reference_is_current()
{
	"$TOP/selftests/docs/reference.sh" | diff "$TOP/docs/reference.md" - || die "run 'make docs'"
}

manual_quotes_tested_code()
{
	"$TOP/selftests/docs/examples.sh" check
}

lint()
{
	need_packages shellcheck sparse perl
	need_source
	use_kernel 6.12
	LOG_LINES=400

	check checkpatch
	check shell_scripts
	check sparse_and_w1
	check kernel_doc
	check version_checks_only_in_compat
	check reference_is_current
	check manual_quotes_tested_code
	finish_checks
}
