#include "capture/heap/library.h"

#include "base/file.h"
#include "base/interner.h"
#include "capture/heap/lanes_shared.h"

#include "interposer.preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LIBRARY_PREFIX "libstethos-heap-"
#define LIBRARY_SIZE (sizeof interposer_preload - 1)

// ---- The file
//
// It is named for its contents and stays after the recording. Otherwise a program that outlives the
// recorder would have the loader complain at every exec.

// Returns 0 or an errno. Whoever could write there could put code in our programs.
static int claim_directory(const char *path)
{
    if (mkdir(path, 0755) != 0 && errno != EEXIST)
        return errno;
    autoclose int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    struct statvfs file_system;
    if (fd < 0 || fstat(fd, &status) != 0 || fstatvfs(fd, &file_system) != 0)
        return errno;
    if (status.st_uid != geteuid() || status.st_mode & 022 || file_system.f_flag & ST_NOEXEC)
        return EPERM;
    return fchmod(fd, 0755) == 0 ? 0 : errno; // a program may take another user's id
}

// Whether nobody else can rename what we put in a directory. Under sudo, TMPDIR may be a user's.
static bool keeps_our_entries(const char *directory)
{
    struct stat status;
    return lstat(directory, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid()) &&
           (!(status.st_mode & 022) || status.st_mode & S_ISVTX);
}

static int install(const char *path)
{
    autobuffer struct buffer present = {0};
    if (read_file(path, &present, LIBRARY_SIZE) == 0 && present.size == LIBRARY_SIZE &&
        memcmp(present.data, interposer_preload, LIBRARY_SIZE) == 0)
        return 0;
    autofree char *draft = xasprintf("%s.XXXXXX", path);
    autoclose int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return errno;
    int failure = write_all(fd, interposer_preload, LIBRARY_SIZE);
    if (!failure && (fchmod(fd, 0644) != 0 || rename(draft, path) != 0))
        failure = errno;
    if (failure)
        unlink(draft);
    return failure;
}

struct error *heap_library_preload(const char *lanes_address)
{
    const char *chosen = getenv("TMPDIR") ?: "";
    // If a cleaner emptied /tmp, anyone could put a library where root's daemons look for ours.
    const char *const places[] = {keeps_our_entries(chosen) ? chosen : "",
                                  geteuid() ? "" : "/var/cache", "/tmp", "/var/tmp", "/dev/shm"};
    int failure = 0;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (*places[i] != '/' || strpbrk(places[i], " :$")) // which LD_PRELOAD cannot quote
            continue;
        autofree char *directory = xasprintf("%s/stethos-heap-%u", places[i], geteuid());
        autofree char *path = xasprintf("%s/" LIBRARY_PREFIX "%016" PRIx64 ".so", directory,
                                        hash_bytes(interposer_preload, LIBRARY_SIZE));
        if ((failure = claim_directory(directory) ?: install(path)))
            continue;
        const char *others = getenv("LD_PRELOAD") ?: "";
        autofree char *all = xasprintf("%s%s%s", path, *others ? ":" : "", others);
        // Without this, a child that has AddressSanitizer refuses to start.
        autofree char *asan =
            xasprintf("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: "");
        if (setenv("LD_PRELOAD", all, true) != 0 || setenv("ASAN_OPTIONS", asan, true) != 0 ||
            setenv(HEAP_VARIABLE, lanes_address, true) != 0)
            out_of_memory();
        return NULL;
    }
    return error_remedy(error_errno(failure, "cannot put the sampler in a temporary directory"),
                        "Set TMPDIR to one that you may write to, and that is not mounted noexec.");
}

bool is_heap_library(const char *name)
{
    return starts_with(name, LIBRARY_PREFIX);
}

// ---- Programs

// The loader itself may be run as a command.
static bool is_dynamic(const struct binary *program)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(program->elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return starts_with(path_base(program->path), "ld-");
}

static bool gains_privileges(const struct binary *program)
{
    const struct stat *status = &program->status;
    return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
           (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(program->path, "security.capability", NULL, 0) > 0);
}

static bool names_library(const struct binary *program, const char *library)
{
    struct bytes names = binary_section_bytes(program, ".dynstr");
    return names.left && memmem(names.at, names.left, library, strlen(library));
}

const char *heap_library_obstacle(const struct binary *program)
{
    if (program->arch != arch_native())
        return "it is for another word size or processor";
    if (!is_dynamic(program))
        return "it is statically linked";
    if (gains_privileges(program))
        return "it is setuid, setgid or has capabilities";
    if (names_library(program, "libasan.so"))
        return "AddressSanitizer lets no library come before its own";
    if (names_library(program, "libtsan.so"))
        return "ThreadSanitizer lets no library come before its own";
    return NULL;
}
