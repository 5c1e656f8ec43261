# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make bench-time": the benchmark in User-Mode Linux, which is an ordinary process with no network.

bench_time()
{
	local root log=$OUT/logs/bench-time cpus=${CPUS:-$(nproc)}

	[[ $(host_arch) == amd64 ]] || die "User-Mode Linux needs an x86-64 host"
	use_kernel uml
	build_bench
	use_userland base

	root=$BUILD/guest-time
	rm -rf "$root"
	install -D "$VM_DIR/in-guest/uml-init.sh" "$root/init"
	install -D -t "$root/bench" "$TOP/selftests/bench/run.sh" "$BUILD"/{fragbuf.ko,selftests/{,bench/}*.ko}
	printf 'export %s=%q\n' ROWS "${ROWS-}" CACHE_MIB "${CACHE_MIB-}" >"$root/settings"
	{ cat "$USERLAND/userland.cpio"; pack "$root"; } >"$root.cpio"

	say "Measuring; this wants the machine to itself"
	printf 'Linux %s as a process, on %s of: %s\n' "$KERNEL_RELEASE" "$cpus" \
		"$(sed -n 's/^model name\s*: //p' /proc/cpuinfo | head -n 1)"
	# It ends by signalling its process group, so it gets one of its own.
	setsid -w timeout 1200 "$KERNEL_DIR/image" mem=768M "ncpus=$cpus" seccomp=on "initrd=$root.cpio" \
		"uml_dir=$BUILD" con=null con0=null,fd:1 panic=-1 </dev/null 2>&1 | tr -d '\r' >"$log.console" || true

	if grep -Eq "$KERNEL_TROUBLE" "$log.console" || ! grep -qx '== end' "$log.console"; then
		tail -n 40 "$log.console" >&2
		die "the kernel warned, or did not finish; see $log.console"
	fi
	sed '1,/^== begin$/d; /^== end$/,$d' "$log.console"
	! grep -q 'a call failed' "$log.console" || die "a row has no figure"
}
