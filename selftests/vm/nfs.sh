# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The NFS sample, in a client guest that is joined to a server guest and to nothing else.
# Only one module can serve RPC-over-RDMA in a kernel, so the two cannot be one guest.

NFS_MODULES='virtio_net nfsv3 nfsv4 nfsd rpcrdma rpcsec_gss_krb5 cts'

# pack_programs DIR PACKAGES FILE...: leaves an initramfs of those files and their libraries.
pack_programs()
{
	local dir=$1 named packages file

	read -ra named <<<"${2//$'\n'/ }"
	merged_root "$dir/sysroot"
	merged_root "$dir/root"
	apt_use bookworm "$KERNEL_ARCH"
	mapfile -t packages < <(apt_closure "${named[@]}" | grep -E '^z?lib' | grep -vE 'perl|python')
	step "Fetching the guests' programs: ${named[*]}" apt_unpack "$dir/sysroot" "${named[@]}" "${packages[@]}"
	for file in "${@:3}"; do
		if [[ $(head -c 4 "$dir/sysroot/$file" 2>/dev/null) == ?ELF ]]; then
			copy_elf "$dir/sysroot" "$dir/root" "$file"
		else
			mkdir -p "$dir/root/${file%/*}"
			cp -r "$dir/sysroot/$file" "$dir/root/$file"
		fi
	done
	pack "$dir/root" >"$dir/programs.cpio"
	rm -r "$dir/sysroot" "${dir:?}/root"
}

# with_programs PACKAGES FILE...: adds them to INITRD.
with_programs()
{
	local dir

	dir=$CACHE/userland/nfs-$KERNEL_ARCH-$(digest <<<"$*")
	cached "$dir" pack_programs "$dir" "$@"
	cat "$dir/programs.cpio" >>"$INITRD"
}

# prepare_nfs_guest [FOLDER/C-PROGRAM...]: sets INITRD, to one that also has the folder selftests/nfs.
prepare_nfs_guest()
{
	local root=$BUILD/guest-nfs name

	GUEST_MODULES+=" $NFS_MODULES" prepare_guest fs
	rm -rf "$root"
	install -D -t "$root/selftests" "$TOP"/selftests/nfs/*.sh
	for name; do
		step "Building $name" "$(triplet "$KERNEL_ARCH")-gcc" "--sysroot=$USERLAND/sysroot" \
			"-Wl,-rpath-link,$USERLAND/sysroot/usr/lib/$(triplet "$KERNEL_ARCH")" \
			-O2 -Wall -Werror -o "$root/selftests/${name/\//-}" "$TOP/selftests/$name.c" \
			-Wl,--as-needed -lrdmacm -libverbs
	done
	{ cat "$INITRD"; pack "$root"; } >"$root.cpio"
	INITRD=$root.cpio
}

# Has the server's kernel in use, and its initramfs in BUILD. None of fragbuf's modules is in it.
use_nfs_server()
{
	use_kernel "${SERVER_KERNEL:-6.12}"
	BUILD=$OUT/nfs-server
	INITRD=$BUILD/guest-nfs.cpio
}

with_nfsd()
{
	with_programs 'nfs-kernel-server rpcbind netbase' sbin/{exportfs,rpc.mountd,rpcbind} \
		etc/{netconfig,protocols,services}
}

# prepare_nfs_server [kerberos]
prepare_nfs_server()
(
	use_nfs_server
	prepare_nfs_guest nfs/relay
	with_nfsd
	[[ -z ${1-} ]] || with_programs 'krb5-kdc krb5-admin-server libverto-libev1 nfs-common' \
		sbin/{krb5kdc,kdb5_util,kadmin.local,rpc.svcgssd} \
		"usr/lib/$(triplet "$KERNEL_ARCH")"/{krb5/plugins/kdb/db2.so,libnfsidmap/nsswitch.so,libverto-libev.so.1}
)

# join_guests DIR SIDE: after "machine". One link is for NFS, and one for the tests' commands.
join_guests()
{
	local link listens=on

	[[ $2 == 1 ]] || listens=off
	MACHINE+=(-pidfile "$1/pid$2")
	for link in 0 1; do
		MACHINE+=(-netdev "stream,id=n$link,server=$listens,addr.type=unix,addr.path=$1/$link"
			  -device "virtio-net-pci,netdev=n$link,romfile=,mac=52:54:00:00:0$link:0$2")
	done
}

# run_nfs_server NAME DIR: becomes its QEMU.
run_nfs_server()
{
	local log=$OUT/logs/$1-server

	use_nfs_server
	machine direct 1 1024
	join_guests "$2" 1
	with_command "$2/initrd" '/selftests/nfs-server.sh boot'
	exec timeout --foreground "${GUEST_TIMEOUT:-2400}" "${MACHINE[@]}" -initrd "$2/initrd" \
		-append "$CMDLINE" -serial "file:$log.console" -chardev "file,id=out,path=$log.out" \
		-device virtio-serial-pci -device 'virtconsole,chardev=out' </dev/null >"$log.qemu" 2>&1
}

# beside_nfs_server boot|run_guest NAME COMMAND: after "machine", which describes the client.
beside_nfs_server()
(
	dir=$(mktemp -d)
	run_nfs_server "$2" "$dir" &
	server=$!
	# QEMU removes its sockets as it ends.
	trap 'kill $server 2>/dev/null || true; wait; rm -r "$dir"' EXIT
	until [[ -S $dir/1 ]]; do
		kill -0 $server 2>/dev/null || die "the server did not start: $(<"$OUT/logs/$2-server.qemu")"
		sleep 0.1
	done
	join_guests "$dir" 2
	# A hard mount would wait for a dead server until the client's time is up.
	{
		tail --pid=$server -s 0.2 -f /dev/null
		if [[ -s $dir/pid2 ]]; then
			say "The server guest has ended; see $OUT/logs/$2-server.console"
			kill "$(<"$dir/pid2")"
		fi
	} &
	"$@"
)

demo_nfs()
{
	prepare_nfs_server
	use_kernel "$1"
	build_modules
	prepare_nfs_guest
	machine direct 1 768
	say "Booting a server guest and a client guest, with Soft-RoCE"
	beside_nfs_server boot demo-nfs /selftests/nfs-demo.sh || die "the client failed"
}

# The set-ups named mlx5-* are their own server. The debug kernel has no server for RDMA, and
# behind swiotlb that server fails.
test_nfs_on_mlx5()
{
	local name

	for name in mlx5-direct mlx5-iommu; do
		[[ " ${SETUP:-$name} " == *" $name "* && $KERNEL_NAME != debug ]] || continue
		can_give_mlx5 || continue
		prepare_nfs_guest
		with_nfsd
		machine "${name#mlx5-}" 2 1024
		give_mlx5
		GUESTS+=("$KERNEL_NAME-nfs-$name")
		(run_guest "$KERNEL_NAME-nfs-$name" \
			"$(printf '%q ' env "TEST=${TEST-}" /selftests/run_kselftest.sh nfs-mlx5.sh leaks.sh)")
	done
}

# test_nfs KERNEL...: in the set-ups named wire-*, the client's rxe0 has real DMA.
test_nfs()
{
	local kernel name command realm=''

	command=$(printf '%q ' env "TEST=${TEST-}" "SEED=${SEED:-1}" "SHORT=${SHORT-}" \
		  /selftests/run_kselftest.sh nfs.sh leaks.sh)
	[[ -n ${SHORT-} ]] || realm=kerberos
	prepare_nfs_server $realm
	GUESTS=()
	for kernel; do
		use_kernel "$kernel"
		build_modules
		prepare_nfs_guest
		with_programs attr bin/{get,set}fattr
		if [[ -z ${SHORT-} ]]; then
			with_programs 'dbench stress-ng' bin/{dbench,stress-ng} usr/share/dbench/client.txt
			with_programs 'nfs-common python3-minimal python3.11-minimal libpython3.11-minimal
				libpython3.11-stdlib' sbin/{mountstats,nfsiostat} bin/python3 usr/lib/python3.11
			with_programs 'nfs-common netbase' sbin/rpc.gssd etc/{netconfig,protocols,services}
		fi

		for name in direct wire-bounce wire-iommu; do
			[[ " ${SETUP:-$name} " == *" $name "* ]] || continue
			[[ $name == direct ]] || can_give_rxe_real_dma || continue
			machine "${name#wire-}" 2 1024
			[[ $name == direct ]] || give_rxe_real_dma
			GUESTS+=("$kernel-nfs-$name")
			beside_nfs_server run_guest "$kernel-nfs-$name" "$command"
		done
		test_nfs_on_mlx5
	done
	((${#GUESTS[@]})) ||
		die "SETUP is direct; with KERNEL=6.12 also wire-bounce, wire-iommu, mlx5-direct or mlx5-iommu"
	print_results
}

# Prints the part of "make bench" that needs a server guest, for the kernel and the build in use.
bench_nfs_memory()
{
	prepare_nfs_server
	prepare_nfs_guest
	machine direct 1 1024
	printf '\n== Idle NFS mounts over Soft-RoCE, Linux %s\n' "$KERNEL_RELEASE"
	beside_nfs_server boot bench-nfs-memory /bench/nfs-memory.sh || die "the nfs-memory guest failed"
}
