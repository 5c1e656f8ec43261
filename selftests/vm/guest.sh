# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Puts a guest together, and boots it. No guest has a network interface of QEMU's.

# What a guest may load, with all that these depend on.
GUEST_MODULES='virtio_pci virtio_console virtio_blk dummy crc32_generic crc32c_generic rdma_cm
	rdma_ucm rdma_rxe siw 9p 9pnet_rdma ext4'

# Anything like this on the console fails a run.
KERNEL_TROUBLE='WARNING:|BUG:|Oops|Call [Tt]race|Kernel panic|UBSAN:|KASAN:|soft lockup|'\
'blocked for more than|rcu:.*stall|DMA-API: .*(driver|cacheline)|dma-debug disabled|'\
'new suspected memory leaks|cut here'

pack_kernel_modules()
{
	local to=$1/root/usr/lib/modules/$KERNEL_RELEASE name file

	mkdir -p "$to"
	for name in $GUEST_MODULES; do
		modprobe -d "$KERNEL_DIR/root" -S "$KERNEL_RELEASE" -C /dev/null --show-depends \
			"$name" 2>/dev/null || true
	done | awk '$1 == "insmod" { print $2 }' | sort -u |
	while read -r file; do
		name=${file##*/}
		xz -dcf "$file" >"$to/${name%.xz}"
	done
}

# prepare_guest base|fs: sets INITRD, from the kernel, BUILD and the tests.
prepare_guest()
{
	local root=$BUILD/guest-$1 modules stock tests=$BUILD/tests-$1 cc

	use_userland "$1"
	stock=$KERNEL_DIR/modules-$(digest <<<"$GUEST_MODULES")
	cached "$stock" pack_kernel_modules "$stock"

	rm -rf "$root"
	mkdir -p "$root" "$tests"
	merged_root "$root"
	cp -r "$stock/root/usr/lib" "$root/usr"
	modules=$root/usr/lib/modules/$KERNEL_RELEASE
	mkdir "$modules/extra"
	find "$BUILD" -path "$BUILD/guest-*" -prune -o -name '*.ko' -exec cp -t "$modules/extra" {} +
	depmod -b "$root" "$KERNEL_RELEASE" 2>/dev/null

	cc="$(triplet "$KERNEL_ARCH")-gcc --sysroot=$USERLAND/sysroot"
	cc+=" -Wl,-rpath-link,$USERLAND/sysroot/usr/lib/$(triplet "$KERNEL_ARCH")"
	step "Building the tests" make -C "$TOP/selftests" install "OUTPUT=$tests" "CC=$cc" \
		"CFLAGS=-O2 -Wall -Werror" "INSTALL_PATH=$root/selftests"
	cp "$VM_DIR/init" "$root/init"
	cp -r "$TOP"/selftests/*/in-guest "$root"
	install -D -t "$root/bench" "$TOP"/selftests/bench/*.sh
	"$TOP/selftests/docs/examples.sh" extract "$root/selftests/examples"
	if [[ $1 == fs ]]; then
		mkdir "$root/tree"
		cp -r "$TOP"/{include,docs,Makefile,LICENSE,README.md} "$root/tree"
		(cd "$TOP" && find src -name '*.[ch]' -exec cp --parents -t "$root/tree" {} +)
	fi

	INITRD=$root.cpio
	{ cat "$USERLAND/userland.cpio"; pack "$root"; } >"$INITRD"
}

qemu_binary()
{
	if [[ $KERNEL_ARCH == arm64 ]]; then
		need_packages qemu-system-arm
		QEMU=qemu-system-aarch64
	else
		need_packages qemu-system-x86
		QEMU=qemu-system-x86_64
	fi
}

# /dev/kvm can open and still not run a guest, so this is decided by booting one.
kvm_works()
{
	local verdict

	[[ $KERNEL_ARCH == amd64 && $(host_arch) == amd64 && -w /dev/kvm ]] || return 1
	verdict=$CACHE/kvm-$(uname -nr | digest)
	if [[ ! -e $verdict ]]; then
		say "Trying KVM"
		timeout 8 "$QEMU" -accel kvm -cpu host -machine q35 -m 512 -nic none -nodefaults \
			-display none -serial stdio -no-reboot -kernel "$KERNEL_DIR/image" \
			-append 'console=ttyS0 panic=-1' </dev/null >"$verdict.new" 2>&1 || true
		mv "$verdict.new" "$verdict"
	fi
	grep -q 'Kernel panic.*root fs' "$verdict"
}

# The rate of an emulated guest's time-stamp counter. On other hosts than x86 it counts nanoseconds.
tsc_khz()
{
	local dir

	[[ $(host_arch) == amd64 ]] || { echo 1000000; return; }
	dir=$CACHE/tsc-$(digest <"$VM_DIR/tsc_khz.c")
	cached "$dir" gcc -O2 -o "$dir/tsc_khz" "$VM_DIR/tsc_khz.c"
	"$dir/tsc_khz"
}

# machine DMA CPUS MEGABYTES [ICOUNT-OPTION]: sets MACHINE, CMDLINE and EXTRA_INITRDS.
# DMA is direct, bounce, iommu, or lazy for an IOMMU that puts off its flushes.
# With the fourth argument, one nanosecond of the guest's time is one instruction.
machine()
{
	local half=$(($3 / 2)) slots=16384 khz=1000000
	# RDRAND seeds the kernel at boot, so that no reader of /dev/urandom has its code patched
	# under it; see ran_stale_code.
	local cpu=qemu64,+rdrand

	# A test then fills an MR of 32 MiB. arm64 would take 32768 for the default, and shrink it.
	[[ $KERNEL_NAME != arm64-64k ]] || slots=65536
	qemu_binary
	EXTRA_INITRDS=()
	MACHINE=("$QEMU" -nodefaults -nic none -display none -no-reboot -smp "$2" -m "$3"
		 -kernel "$KERNEL_DIR/image")
	CMDLINE='panic=-1 oops=panic loglevel=5 trace_clock=local init_on_alloc=0 hung_task_timeout_secs=120'
	CMDLINE+=' cryptomgr.notests mitigations=off rcupdate.rcu_expedited=1'
	# A boost hides free memory for a while, and so from a test that takes all there is.
	CMDLINE+=' sysctl.vm.watermark_boost_factor=0'

	[[ -z ${4-} ]] || MACHINE+=(-icount "shift=0,$4")
	if [[ $KERNEL_ARCH == arm64 ]]; then
		MACHINE+=(-accel tcg -cpu cortex-a72 -machine virt)
		CMDLINE+=' console=ttyAMA0'
		[[ $1 != iommu && $1 != lazy ]] || MACHINE+=(-machine iommu=smmuv3)
	else
		if [[ -z ${4-} ]] && kvm_works; then
			MACHINE+=(-accel kvm -cpu host)
		else
			# QEMU 7.2 can leave garbage in EFLAGS after a CMPXCHG16B, which an interrupt
			# then makes fatal. A guest that counts keeps it, as real processors have it.
			[[ -n ${4-} ]] || cpu+=,-cx16
			MACHINE+=(-accel tcg -cpu "$cpu")
			# The alternative, the HPET, is slow to emulate. A guest that measures the
			# rate for itself can be wrong twentyfold on a busy host.
			[[ -n ${4-} ]] || khz=$(tsc_khz)
			CMDLINE+=" tsc=reliable tsc_early_khz=$khz"
			# A second CPU would run the scheduler's clock while the boot patches it, and
			# could loop there for ever; see ran_stale_code. So init starts the others.
			(($2 == 1)) || CMDLINE+=' maxcpus=1 noreplace-smp'
		fi
		MACHINE+=(-machine q35)
		CMDLINE+=' console=ttyS0 no_timer_check'
		[[ $1 != iommu && $1 != lazy ]] || MACHINE+=(-device 'intel-iommu,intremap=off')
	fi
	if [[ $KERNEL_NAME == debug && $1 != iommu ]]; then
		# Peer-to-peer memory: some under the test adapter's bridge, and some out of its reach.
		MACHINE+=(-device 'pci-bridge,id=bridge,chassis_nr=1,shpc=off' -device 'edu,bus=bridge'
			  -object 'memory-backend-ram,id=near,size=4M'
			  -device 'ivshmem-plain,memdev=near,bus=bridge'
			  -object 'memory-backend-ram,id=far,size=4M' -device 'ivshmem-plain,memdev=far')
	else
		MACHINE+=(-device edu)
	fi

	case $1 in
	bounce) CMDLINE+=" swiotlb=$slots,force" ;;
	iommu) CMDLINE+=' intel_iommu=on,strict iommu.strict=1 iommu.passthrough=0' ;;
	lazy) CMDLINE+=' intel_iommu=on iommu.strict=0 iommu.passthrough=0' ;;
	esac
	if [[ $1 == direct && $2 == 2 && $KERNEL_ARCH == amd64 ]]; then
		MACHINE+=(-object "memory-backend-ram,id=m0,size=${half}M" -numa 'node,cpus=0,memdev=m0'
			  -object "memory-backend-ram,id=m1,size=${half}M" -numa 'node,cpus=1,memdev=m1'
			  -smp 'sockets=2')
	fi
}

# give_device SETUP: after "machine", the RDMA device that goes with that set-up's name.
give_device()
{
	case $1 in
	wire-*) give_rxe_real_dma ;;
	mlx5-*) give_mlx5 ;;
	esac
}

# with_command FILE COMMAND: an initramfs that runs COMMAND.
with_command()
{
	local dir

	dir=$(mktemp -d "$OUT/command.XXXXXX")
	echo "$2" >"$dir/command"
	{ cat "$INITRD" "${EXTRA_INITRDS[@]}"; (cd "$dir" && cpio --quiet -o -H newc <<<command); } >"$1"
	rm -r "$dir"
}

# boot NAME COMMAND: its output goes to standard output, the console to a log.
# Fails if the command does, or if the kernel warns.
boot()
{
	local log=$OUT/logs/$1 status

	with_command "$log.cpio" "$2"
	rm -f "$log.status" "$log.tar.b64"
	timeout --foreground "${GUEST_TIMEOUT:-2400}" "${MACHINE[@]}" -initrd "$log.cpio" \
		-append "$CMDLINE" -serial "file:$log.console" -chardev 'stdio,id=out,signal=off' \
		-device virtio-serial-pci -device 'virtconsole,chardev=out' </dev/null |
		sed -un -e 's/\r$//' -e "/^guest-status: /{s///;w $log.status
			b}" -e "/^guest-tar: /{s///;w $log.tar.b64
			b}" -e p || true
	rm -f "$log.cpio"

	status=$(cat "$log.status" 2>/dev/null || true)
	if [[ -z $status ]] || grep -Eq "$KERNEL_TROUBLE" "$log.console"; then
		echo "# The kernel warned, or the guest did not finish. From $log.console:"
		{ grep -E -m 1 -B 3 -A 45 "$KERNEL_TROUBLE" "$log.console" ||
			tail -n 30 "$log.console"; } | sed 's/\r$//; s/^/#   /'
		return 1
	fi
	return "$status"
}
