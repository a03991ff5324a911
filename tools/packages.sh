# shellcheck shell=bash
# The Debian 12 packages behind each job of ./dev, and how the missing ones are installed.

declare -A PACKAGES=(
    [build]="gcc libc6-dev clang meson ninja-build pkgconf libelf-dev libdw-dev libdebuginfod-dev
        libzstd-dev liblzma-dev zlib1g-dev libdeflate-dev libbpf-dev libxxhash-dev libiberty-dev
        libpfm4-dev libcapstone-dev libzydis-dev libncurses-dev libunistring-dev"
    [test]="g++ libcmocka-dev python3-pytest python3-pytest-xdist linux-perf libc6-dbg binutils
        golang-go rustc gfortran gnat ocaml-nox libc6-dev-i386 lib32gcc-12-dev
        libtraceevent-dev strace time lld mold dwz elfutils xz-utils zstd llvm debuginfod
        tmux musl-tools libboost-context-dev libpcl1-dev libst-dev"
    [guest]="bc iproute2 iputils-ping iperf qemu-system-x86 qemu-system-arm busybox-static cpio xz-utils e2fsprogs
        gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
    [package]="dpkg-dev libbz2-dev"
    [sanitizers]="libclang-rt-14-dev llvm"
    [shells]="zsh fish man-db"
    [bench]="g++ strace linux-perf libc6-dbg time gdb golang-go rustc musl-tools openssl x264
        postgresql redis-server nginx-light wrk"
    [lint]="git clang-format clang-tidy libcmocka-dev libtraceevent-dev black flake8 mypy shellcheck"
    [browser]="chromium firefox-esr fonts-dejavu-core"
    [node]="npm"
    [nodejs]="nodejs"
    [java]="default-jdk-headless"
)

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

# The runtimes that the JIT tests profile. Debian 12's Python is too old to name its functions, so
# newer ones come from conda-forge where there is a micromamba; without, their tests are skipped.
need_runtimes() {
    command -v node >/dev/null || need nodejs
    command -v javac >/dev/null || need java
    command -v micromamba >/dev/null || return 0
    local version home=${XDG_CACHE_HOME:-$HOME/.cache}/stethos-runtimes
    mkdir -p "$home/bin"
    PATH=$home/bin:$PATH
    for version in 3.12 3.13; do
        [[ ! -x $home/bin/python$version ]] || continue
        echo "Installing Python $version into $home" >&2
        if micromamba create -qy -p "$home/$version" -c conda-forge "python=$version" >&2; then
            ln -sf "$home/$version/bin/python$version" "$home/bin"
        fi
    done
    # Go's tables change with its releases, and Debian 12 has 1.19.
    if [[ ! -x $home/bin/go1.26 ]] && micromamba create -qy -p "$home/go" -c conda-forge go-nocgo=1.26 >&2; then
        ln -sf "$home/go/bin/go" "$home/bin/go1.26"
    fi
}
