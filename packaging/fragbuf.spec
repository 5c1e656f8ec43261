# SPDX-License-Identifier: GPL-2.0
# "make rpm" defines fragbuf_version from dkms.conf.

Name:		fragbuf-dkms
Version:	%{fragbuf_version}
Release:	1
Summary:	RDMA buffers for in-kernel filesystem clients
License:	GPL-2.0-only
Group:		System Environment/Kernel
Source0:	fragbuf-%{version}.tar.gz
BuildArch:	noarch
Requires:	dkms, gcc, make
Requires(preun): dkms
Requires(posttrans): dkms
Provides:	fragbuf-devel = %{version}-%{release}

%description
The fragbuf kernel module gives other modules fragmented, DMA-mapped and
optionally registered buffers, in pools or one by one.

This package has DKMS build it for each installed kernel, together with its
test hooks and the headers and symbols that a client builds against.

%package -n fragbuf-9p-dkms
Summary:	9P transport over RDMA that uses fragbuf
Group:		System Environment/Kernel
Requires:	fragbuf-dkms = %{version}
Requires(preun): dkms
Requires(posttrans): dkms
Provides:	fragbuf-9p-source = %{version}-%{release}

%description -n fragbuf-9p-dkms
A sample client of the fragbuf kernel module, for mounting 9P filesystems
with trans=fragbuf. On the wire it is the kernel's own trans=rdma.

This package has DKMS build it for each installed kernel.

%package -n fragbuf-nfs-dkms
Summary:	RPC-over-RDMA transport for the NFS client that uses fragbuf
Group:		System Environment/Kernel
Requires:	fragbuf-dkms = %{version}
Requires(preun): dkms
Requires(posttrans): dkms
Provides:	fragbuf-nfs-source = %{version}-%{release}

%description -n fragbuf-nfs-dkms
A sample client of the fragbuf kernel module, which can serve NFS mounts with
proto=rdma in place of the kernel's own transport.

This package has DKMS build it for each installed kernel. No mount uses it
until the administrator chooses so, as install.md in fragbuf-dkms describes.

%prep
%setup -q -n fragbuf

%build

%install
packaging/sources.sh library %{buildroot}
packaging/sources.sh 9p %{buildroot}
packaging/sources.sh nfs %{buildroot}

# In an upgrade the new package's "post" would run before the old one's "preun". Building after the
# transaction lets the old version go first, also when only the release differs.
%posttrans
/usr/lib/dkms/common.postinst fragbuf %{version}

%preun
dkms remove fragbuf/%{version} --all || :

%posttrans -n fragbuf-9p-dkms
/usr/lib/dkms/common.postinst fragbuf-9p %{version}

%preun -n fragbuf-9p-dkms
dkms remove fragbuf-9p/%{version} --all || :

%posttrans -n fragbuf-nfs-dkms
/usr/lib/dkms/common.postinst fragbuf-nfs %{version}

%preun -n fragbuf-nfs-dkms
dkms remove fragbuf-nfs/%{version} --all || :

%files
%license LICENSE
%doc README.md docs
%{_usrsrc}/fragbuf-%{version}

%files -n fragbuf-9p-dkms
%license LICENSE
%doc docs/9p.md
%{_usrsrc}/fragbuf-9p-%{version}

%files -n fragbuf-nfs-dkms
%license LICENSE
%doc docs/nfs.md
%{_usrsrc}/fragbuf-nfs-%{version}
