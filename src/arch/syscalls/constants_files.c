// Named values of the calls on files. Among flags, a name for several bits precedes their own.
#include "arch/syscalls/tables.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/falloc.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

// clang-format off
const struct constant open_flags[] = {
    IN_FIELD(O_ACCMODE, O_RDONLY), IN_FIELD(O_ACCMODE, O_WRONLY), IN_FIELD(O_ACCMODE, O_RDWR),
    K(O_CREAT), K(O_EXCL), K(O_NOCTTY), K(O_TRUNC), K(O_APPEND), K(O_NONBLOCK), K(O_SYNC),
    K(O_DSYNC), K(O_ASYNC), {"O_DIRECT", 040000, 0, ON_X86}, {"O_DIRECT", 0200000, 0, ON_ARM},
    {"O_LARGEFILE", 0100000, 0, ON_X86}, {"O_LARGEFILE", 0400000, 0, ON_ARM},
    {"O_NOFOLLOW", 0400000, 0, ON_X86}, {"O_NOFOLLOW", 0100000, 0, ON_ARM}, K(O_NOATIME),
    K(O_CLOEXEC), K(O_PATH), {"O_TMPFILE", 020200000, 0, ON_X86},
    {"O_TMPFILE", 020040000, 0, ON_ARM}, {"O_DIRECTORY", 0200000, 0, ON_X86},
    {"O_DIRECTORY", 040000, 0, ON_ARM}, {0},
};
const struct constant fd_flags[] = {
    K(O_NONBLOCK), K(O_CLOEXEC), {"O_DIRECT", 040000, 0, ON_X86}, {"O_DIRECT", 0200000, 0, ON_ARM},
    {0},
};
const struct constant fd_cloexec[] = {K(FD_CLOEXEC), {0}};
const struct constant working_directory[] = {K(AT_FDCWD), {0}};
const struct constant at_flags[] = {
    K(AT_SYMLINK_NOFOLLOW), K(AT_SYMLINK_FOLLOW), K(AT_NO_AUTOMOUNT), K(AT_EMPTY_PATH),
    K(AT_STATX_FORCE_SYNC), K(AT_STATX_DONT_SYNC), K(AT_RECURSIVE), {0},
};
const struct constant unlink_flags[] = {K(AT_REMOVEDIR), {0}};
const struct constant access_modes[] = {IN_FIELD(UINT32_MAX, F_OK), K(R_OK), K(W_OK), K(X_OK), {0}};
const struct constant access_flags[] = {
    K(AT_SYMLINK_NOFOLLOW), K(AT_EACCESS), K(AT_EMPTY_PATH), {0},
};
const struct constant file_kinds[] = {
    IN_FIELD(S_IFMT, S_IFREG), IN_FIELD(S_IFMT, S_IFDIR), IN_FIELD(S_IFMT, S_IFLNK),
    IN_FIELD(S_IFMT, S_IFCHR), IN_FIELD(S_IFMT, S_IFBLK), IN_FIELD(S_IFMT, S_IFIFO),
    IN_FIELD(S_IFMT, S_IFSOCK), K(S_ISUID), K(S_ISGID), K(S_ISVTX), {0},
};
const struct constant statx_masks[] = {
    K(STATX_ALL), K(STATX_BASIC_STATS), K(STATX_TYPE), K(STATX_MODE), K(STATX_NLINK), K(STATX_UID),
    K(STATX_GID), K(STATX_ATIME), K(STATX_MTIME), K(STATX_CTIME), K(STATX_INO), K(STATX_SIZE),
    K(STATX_BLOCKS), K(STATX_BTIME), K(STATX_MNT_ID), {0},
};
const struct constant rename_flags[] = {
    K(RENAME_NOREPLACE), K(RENAME_EXCHANGE), K(RENAME_WHITEOUT), {0},
};
const struct constant resolve_flags[] = {
    K(RESOLVE_NO_XDEV), K(RESOLVE_NO_MAGICLINKS), K(RESOLVE_NO_SYMLINKS), K(RESOLVE_BENEATH),
    K(RESOLVE_IN_ROOT), K(RESOLVE_CACHED), {0},
};
const struct constant whences[] = {
    K(SEEK_SET), K(SEEK_CUR), K(SEEK_END), K(SEEK_DATA), K(SEEK_HOLE), {0},
};
const struct constant fcntl_commands[] = {
    K(F_DUPFD), K(F_GETFD), K(F_SETFD), K(F_GETFL), K(F_SETFL), K(F_GETLK), K(F_SETLK), K(F_SETLKW),
    K(F_SETOWN), K(F_GETOWN), K(F_SETSIG), K(F_GETSIG), {"F_GETLK64", 12}, {"F_SETLK64", 13},
    {"F_SETLKW64", 14}, K(F_SETOWN_EX), K(F_GETOWN_EX), K(F_OFD_GETLK), K(F_OFD_SETLK),
    K(F_OFD_SETLKW), K(F_SETLEASE), K(F_GETLEASE), K(F_NOTIFY), K(F_DUPFD_CLOEXEC), K(F_SETPIPE_SZ),
    K(F_GETPIPE_SZ), K(F_ADD_SEALS), K(F_GET_SEALS), {0},
};
const struct constant flock_flags[] = {K(LOCK_SH), K(LOCK_EX), K(LOCK_UN), K(LOCK_NB), {0}};
const struct constant lock_types[] = {K(F_RDLCK), K(F_WRLCK), K(F_UNLCK), {0}};
const struct constant ioctl_requests[] = {
    K(TCGETS), K(TCSETS), K(TCSETSW), K(TCSETSF), K(TCSBRK), K(TCXONC), K(TCFLSH), K(TIOCSCTTY),
    K(TIOCNOTTY), K(TIOCGPGRP), K(TIOCSPGRP), K(TIOCGSID), K(TIOCOUTQ), K(TIOCGWINSZ),
    K(TIOCSWINSZ), K(TIOCGPTN), K(TIOCSPTLCK), K(TIOCGPTPEER), K(FIONREAD), K(FIONBIO), K(FIONCLEX),
    K(FIOCLEX), K(FIOASYNC), K(SIOCGIFNAME), K(SIOCGIFCONF), K(SIOCGIFFLAGS), K(SIOCSIFFLAGS),
    K(SIOCGIFADDR), K(SIOCGIFMTU), K(SIOCGIFHWADDR), K(SIOCGIFINDEX), K(BLKSSZGET), K(BLKGETSIZE64),
    {"FICLONE", 0x40049409}, {"FS_IOC_FIEMAP", 0xc020660b}, {"FS_IOC_GETFLAGS", 0x80086601},
    {"FS_IOC_SETFLAGS", 0x40086602}, {0},
};
const struct constant file_advice[] = {
    K(POSIX_FADV_NORMAL), K(POSIX_FADV_RANDOM), K(POSIX_FADV_SEQUENTIAL), K(POSIX_FADV_WILLNEED),
    K(POSIX_FADV_DONTNEED), K(POSIX_FADV_NOREUSE), {0},
};
const struct constant fallocate_flags[] = {
    K(FALLOC_FL_KEEP_SIZE), K(FALLOC_FL_PUNCH_HOLE), K(FALLOC_FL_COLLAPSE_RANGE),
    K(FALLOC_FL_ZERO_RANGE), K(FALLOC_FL_INSERT_RANGE), K(FALLOC_FL_UNSHARE_RANGE), {0},
};
const struct constant sync_flags[] = {
    K(SYNC_FILE_RANGE_WAIT_BEFORE), K(SYNC_FILE_RANGE_WRITE), K(SYNC_FILE_RANGE_WAIT_AFTER), {0},
};
const struct constant splice_flags[] = {
    K(SPLICE_F_MOVE), K(SPLICE_F_NONBLOCK), K(SPLICE_F_MORE), K(SPLICE_F_GIFT), {0},
};
const struct constant rw_flags[] = {
    K(RWF_HIPRI), K(RWF_DSYNC), K(RWF_SYNC), K(RWF_NOWAIT), K(RWF_APPEND), {0},
};
const struct constant xattr_flags[] = {K(XATTR_CREATE), K(XATTR_REPLACE), {0}};
const struct constant mount_flags[] = {
    IN_FIELD(MS_MGC_MSK, MS_MGC_VAL), K(MS_RDONLY), K(MS_NOSUID), K(MS_NODEV), K(MS_NOEXEC),
    K(MS_SYNCHRONOUS), K(MS_REMOUNT), K(MS_DIRSYNC), K(MS_NOATIME), K(MS_NODIRATIME), K(MS_BIND),
    K(MS_MOVE), K(MS_REC), K(MS_SILENT), K(MS_UNBINDABLE), K(MS_PRIVATE), K(MS_SLAVE), K(MS_SHARED),
    K(MS_RELATIME), K(MS_STRICTATIME), K(MS_LAZYTIME), {0},
};
const struct constant umount_flags[] = {
    K(MNT_FORCE), K(MNT_DETACH), K(MNT_EXPIRE), K(UMOUNT_NOFOLLOW), {0},
};
const struct constant inotify_masks[] = {
    K(IN_ACCESS), K(IN_MODIFY), K(IN_ATTRIB), K(IN_CLOSE_WRITE), K(IN_CLOSE_NOWRITE), K(IN_OPEN),
    K(IN_MOVED_FROM), K(IN_MOVED_TO), K(IN_CREATE), K(IN_DELETE), K(IN_DELETE_SELF),
    K(IN_MOVE_SELF), K(IN_ONLYDIR), K(IN_DONT_FOLLOW), K(IN_EXCL_UNLINK), K(IN_MASK_ADD),
    K(IN_ONESHOT), {0},
};
const struct constant memfd_flags[] = {K(MFD_CLOEXEC), K(MFD_ALLOW_SEALING), K(MFD_HUGETLB), {0}};
const struct constant eventfd_flags[] = {K(EFD_SEMAPHORE), K(EFD_CLOEXEC), K(EFD_NONBLOCK), {0}};
const struct constant close_range_flags[] = {K(CLOSE_RANGE_UNSHARE), K(CLOSE_RANGE_CLOEXEC), {0}};
const struct constant poll_events[] = {
    K(POLLIN), K(POLLPRI), K(POLLOUT), K(POLLERR), K(POLLHUP), K(POLLNVAL), K(POLLRDNORM),
    K(POLLRDBAND), K(POLLWRNORM), K(POLLWRBAND), K(POLLRDHUP), {0},
};
const struct constant epoll_events[] = {
    K(EPOLLIN), K(EPOLLPRI), K(EPOLLOUT), K(EPOLLERR), K(EPOLLHUP), K(EPOLLRDNORM), K(EPOLLWRNORM),
    K(EPOLLRDHUP), K(EPOLLEXCLUSIVE), K(EPOLLWAKEUP), K(EPOLLONESHOT), K(EPOLLET), {0},
};
const struct constant epoll_operations[] = {
    K(EPOLL_CTL_ADD), K(EPOLL_CTL_DEL), K(EPOLL_CTL_MOD), {0},
};
const struct constant special_times[] = {K(UTIME_NOW), K(UTIME_OMIT), {0}};
// clang-format on
