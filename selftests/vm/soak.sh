# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make soak": the random tests with new seeds, for a given time.

# The suites that draw from the harness's generator for more than their data.
random_suites()
{
	(cd "$TOP/selftests/cases" && grep -lE 'random_below|prandom_' -- */*.c | sed 's/\.c$//')
}

# soak_command SETUP PROGRAMS
soak_command()
{
	local suite name

	printf '/in-guest/soak.sh %d %q' "$SOAK_SECONDS" "$KERNEL_TROUBLE"
	for suite in $(wanted_suites); do
		if runs_in "$suite" "$1" && [[ " $2 " == *" $row_program "* ]]; then
			for name in $(wanted_of "$suite"); do
				printf ' %s' "$row_program:$name"
			done
		fi
	done
}

# A guest stops at its first failure, so its last round has the seed.
keep_seed()
{
	local round

	round=$(sed -n 's/^# round: //p' "$OUT/logs/$1.ktap" | tail -n 1)
	[[ -n $round && $round != over ]] || return 0
	printf '%s\t%s\t%s\n' "${1#"$KERNEL_NAME"-}" "${round% *}" "${round#* }" >>"$SEEDS"
	say "$1: the seed of $round is now in selftests/seeds, and \"make test\" replays it"
}

soak()
{
	local minutes=${MINUTES:-60} jobs=${JOBS:-$(nproc)} guests name status=0

	[[ $minutes =~ ^[1-9][0-9]*$ ]] || die "MINUTES=$minutes is no whole number of minutes"
	TEST=${TEST:-$(random_suites | xargs)}
	check_selection
	use_kernel "$1"
	build_modules

	guests=$(setups | wc -l)
	((guests)) || die "no test matches TEST='$TEST' SETUP='${SETUP-}' on this kernel"
	SOAK_SECONDS=$((minutes * 60 / ((guests + jobs - 1) / jobs)))
	say "Soaking each of $guests set-ups for $SOAK_SECONDS s"
	GUESTS=()
	GUEST_TIMEOUT=$((SOAK_SECONDS + 2400)) start_guests soak_command
	wait

	print_results | grep -vE '^ +(ok |KTAP|1\.\.|# Subtest|# round)| took [0-9]+ s$' || status=1
	for name in "${GUESTS[@]}"; do
		say "$name: $(grep -c '^# round: .* ' "$OUT/logs/$name.ktap") seeds"
		[[ $(<"$OUT/logs/$name.verdict") == ok ]] || keep_seed "$name"
	done
	return $status
}
