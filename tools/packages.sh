# shellcheck shell=bash
# The Debian 12 packages behind each job of ./dev, and how the missing ones are installed.

declare -A PACKAGES=(
    [build]="gcc libc6-dev clang meson ninja-build pkgconf libelf-dev libdw-dev libdebuginfod-dev
        libzstd-dev liblzma-dev zlib1g-dev libdeflate-dev libbpf-dev libxxhash-dev libiberty-dev
        libpfm4-dev libcapstone-dev libzydis-dev libncurses-dev libunistring-dev libsqlite3-dev libjansson-dev
        libcurl4-openssl-dev"
    [test]="g++ libcmocka-dev python3-pytest python3-pytest-xdist linux-perf libc6-dbg binutils
        golang-go rustc gfortran gnat ocaml-nox libc6-dev-i386 lib32gcc-12-dev
        libtraceevent-dev strace time lld mold dwz elfutils xz-utils zstd llvm debuginfod
        bolt-16 tmux musl-tools libboost-context-dev libpcl1-dev libst-dev libpython3-dev
        heaptrack libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4"
    [guest]="bc iproute2 iputils-ping iperf qemu-system-x86 qemu-system-arm busybox-static cpio xz-utils e2fsprogs
        systemd gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
    [package]="dpkg-dev libbz2-dev"
    [sanitizers]="libclang-rt-14-dev llvm"
    [shells]="zsh fish man-db"
    [bench]="g++ strace linux-perf libc6-dbg time gdb golang-go rustc musl-tools openssl x264
        postgresql redis-server nginx-light wrk gunicorn python3-flask heaptrack"
    [lint]="git clang-format clang-tidy libcmocka-dev libtraceevent-dev black flake8 mypy shellcheck"
    [browser]="chromium firefox-esr fonts-dejavu-core"
    [node]="npm"
    [nodejs]="nodejs"
    [clickhouse]="clickhouse-common tzdata openssl"
    [zookeeper]="libzookeeper-java"
    [callers]="autofdo libqt5network5"
    [java]="default-jdk-headless"
)

# Programs that Debian 12 lacks are unpacked here, and never installed.
RUNTIMES=${XDG_CACHE_HOME:-$HOME/.cache}/stethos-runtimes
PATH=$RUNTIMES/bin:$PATH

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_debian_12() {
    grep -qsx ID=debian /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# need JOB...
need() {
    local job wanted missing
    mapfile -t wanted < <(for job; do xargs -n1 <<<"${PACKAGES[$job]}"; done | sort -u)
    if ! is_debian_12; then
        echo "This is not Debian 12, so nothing is installed for you. You need the equivalents of:"
        echo "${wanted[*]}" | fmt
        return
    fi >&2
    mapfile -t missing < <(
        dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' |
            grep -vxFf - <(printf '%s\n' "${wanted[@]}")
    )
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    # One unreachable source is no reason to stop: the install says whether it mattered.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# What checks the scripts, drives Chromium and reads exports. The build needs no Node.js.
need_node_modules() {
    command -v npm >/dev/null || need node
    [[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --silent --ignore-scripts
}

# from_conda_forge NAME PACKAGE PROGRAM: puts the package's program on PATH as NAME. Without
# micromamba or the package, the tests that need the program are skipped.
from_conda_forge() {
    [[ ! -x $RUNTIMES/bin/$1 ]] && command -v micromamba >/dev/null || return 0
    echo "Installing $2 into $RUNTIMES" >&2
    mkdir -p "$RUNTIMES/bin"
    # shellcheck disable=SC2086  # PACKAGE may be several
    if micromamba create -qy -p "$RUNTIMES/$1" -c conda-forge $2 >&2; then
        ln -sf "$RUNTIMES/$1/bin/$3" "$RUNTIMES/bin/$1"
    fi
}

# The runtimes that the tests profile. Debian 12's Python is too old to name its functions, and
# Go's tables have changed since its 1.19.
need_runtimes() {
    command -v node >/dev/null || need nodejs
    command -v javac >/dev/null || need java
    from_conda_forge python3.8 python=3.8 python3.8
    from_conda_forge python3.12 python=3.12 python3.12
    from_conda_forge python3.13 python=3.13 python3.13
    from_conda_forge python3.15 python=3.15 python3.15
    from_conda_forge java11 openjdk=11 java
    from_conda_forge java25 openjdk=25 java
    from_conda_forge node20 nodejs=20 node
    from_conda_forge node26 nodejs=26 node
    from_conda_forge go1.26 go-nocgo=1.26 go
}

# The versions between the oldest and the newest, which only the slow tests use.
need_slow_runtimes() {
    need_runtimes
    from_conda_forge node22 nodejs=22 node
    from_conda_forge node24 nodejs=24 node
    from_conda_forge node25 nodejs=25 node
    local major minor
    for major in 17 20 21 22 23 24; do
        from_conda_forge "java$major" "openjdk=$major" java
    done
    for minor in 7 9 10 14; do
        from_conda_forge "python3.$minor" "python=3.$minor" "python3.$minor"
    done
    for minor in 13 14; do
        from_conda_forge "python3.${minor}t" "python-freethreading=3.$minor" "python3.${minor}t"
    done
}

# unpack_program PACKAGE PATH: puts one program of a Debian 12 package on PATH, without installing it.
unpack_program() {
    local root=$RUNTIMES/$1
    [[ ! -x $RUNTIMES/bin/${2##*/} ]] || return 0
    echo "Unpacking $1 into $root" >&2
    mkdir -p "$root" "$RUNTIMES/bin"
    if (cd "$root" && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$1") >&2; then
        dpkg-deb --extract "$root/$1"_*.deb "$root"
        rm "$root/$1"_*.deb
        ln -sf "$root/$2" "$RUNTIMES/bin"
    fi
}

# Installing the package clickhouse-server would start a service, so it is only unpacked. The
# library that it runs on is installed. Debian has both for x86-64 alone.
need_clickhouse() {
    [[ $(uname -m) == x86_64 ]] && is_debian_12 || return 0
    need clickhouse
    unpack_program clickhouse-server usr/sbin/clickhouse-server
}

# What the tests send profiles to, and the official definitions of OTLP to decode them with.
need_back_ends() {
    need_clickhouse
    from_conda_forge otlp-python "python=3.13 opentelemetry-proto=1.45.1" python
}

# A current ClickHouse, embedded in Node.js, and a ZooKeeper for replicas.
need_slow_back_ends() {
    need zookeeper
    [[ -d $RUNTIMES/chdb/node_modules/chdb ]] ||
        npm install --silent --ignore-scripts --prefix "$RUNTIMES/chdb" chdb@3.4.0 >&2 || true
}

# unpack_release DIRECTORY SUITE PACKAGE...: packages of another release of Debian, and all that they
# depend on. They come from the mirror that apt already uses, and apt's own state is left alone.
unpack_release() {
    local state=$1/apt mirror suite deb
    # shellcheck disable=SC2016  # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm')
    [[ $mirror ]] || return 1
    mkdir -p "$state"/{lists,archives}/partial "$state/none"
    : >"$state/status"
    for suite in "$2" "${2%-backports}"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror%%$'\n'*} $suite main"
    done | uniq >"$state/sources.list"
    cat >"$state/conf" <<END
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/none";
Dir::State "$state";
Dir::State::status "$state/status";
Dir::Cache "$state";
END
    apt-get -c "$state/conf" -qq update &&
        apt-get -c "$state/conf" -qq install --download-only -t "$2" "${@:3}" || return 1
    for deb in "$state"/archives/*.deb; do
        dpkg-deb --extract "$deb" "$1" || return 1
    done
    rm -r "$state"
}

# need_build_root SUITE: prints the path of a root of that release, in which stethos can be built.
need_build_root() {
    local root=$RUNTIMES/debian-$1
    if [[ ! -d $root ]]; then
        echo "Unpacking Debian's $1 into $root" >&2
        rm -rf "$root.part"
        # shellcheck disable=SC2086  # a list of packages
        unpack_release "$root.part" "$1" base-files dash coreutils findutils ${PACKAGES[build]} >&2 ||
            return 1
        ln -s gcc "$root.part/usr/bin/cc" # as its package's script would
        mv "$root.part" "$root"
    fi
    echo "$root"
}

# The newest perf that Debian has, as newer-perf. It runs with the loader and libraries of Debian 13.
need_newer_perf() {
    [[ ! -x $RUNTIMES/bin/newer-perf ]] && is_debian_12 || return 0
    local root=$RUNTIMES/newer-perf libraries
    echo "Unpacking perf from Debian 13's backports into $root" >&2
    rm -rf "$root"
    if ! unpack_release "$root" trixie-backports linux-perf >&2; then
        echo "Debian 13's backports are not to be had from apt's mirror, so there is no newer-perf." >&2
        return
    fi
    libraries=$root/usr/lib/$(uname -m)-linux-gnu
    mkdir -p "$RUNTIMES/bin"
    cat >"$RUNTIMES/bin/newer-perf" <<END
#!/bin/sh
export PERF_EXEC_PATH="$root/usr/lib/perf-core"
exec "$libraries"/ld-linux-*.so.? --library-path "$libraries" --argv0 perf "$root/usr/bin/perf" "\$@"
END
    chmod +x "$RUNTIMES/bin/newer-perf"
}

# Other profilers, which must read what we write.
need_peers() {
    from_conda_forge samply samply samply
    from_conda_forge py-spy py-spy py-spy
    need_newer_perf
}

# Programs that call perf or read its files, and perf's own tests. Of hotspot, only the parser is
# taken, since the rest needs KDE.
need_callers() {
    from_conda_forge gprof2dot gprof2dot gprof2dot
    from_conda_forge pyperf pyperf pyperf
    if [[ ! -x $RUNTIMES/bin/0x ]] &&
        npm install --silent --ignore-scripts --prefix "$RUNTIMES/0x" 0x@6.0.0 >&2; then
        mkdir -p "$RUNTIMES/bin"
        ln -sf "$RUNTIMES/0x/node_modules/.bin/0x" "$RUNTIMES/bin"
    fi
    need_newer_perf
    [[ $(uname -m) == x86_64 ]] && is_debian_12 || return 0
    need callers
    unpack_program hotspot usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser
}
