#include "symbols/code.h"

#include "base/file.h"
#include "symbols/kernel/kernel.h"

#include <errno.h>
#include <unistd.h>

#define KCORE "/proc/kcore"

// The kernel's memory as a core file. Returns 0 or an errno.
static int read_kcore(u64 address, u8 *bytes, size_t size)
{
    autoclose int fd = open_regular(KCORE);
    Elf64_Ehdr file;
    if (fd < 0 || pread(fd, &file, sizeof file, 0) != sizeof file)
        return errno ?: EIO;
    Elf64_Phdr part;
    for (size_t i = 0; i < file.e_phnum; i++) {
        if (pread(fd, &part, sizeof part, (off_t)(file.e_phoff + i * sizeof part)) != sizeof part)
            break;
        u64 within = address - part.p_vaddr;
        if (part.p_type == PT_LOAD && within < part.p_filesz && size <= part.p_filesz - within)
            return pread(fd, bytes, size, (off_t)(part.p_offset + within)) == (ssize_t)size ? 0
                                                                                            : EIO;
    }
    return EFAULT;
}

static struct error *read_running(struct code *code, const struct symbol *function)
{
    if (!kernel_running_address(code->image, function->start, &code->address))
        return error_new("it is not running here, or its addresses are hidden");
    autofree u8 *copy = xmalloc(function->size);
    int failure = read_kcore(code->address, copy, function->size);
    if (failure)
        return error_errno(failure, "cannot read " KCORE);
    code->copy = take(copy);
    code->bytes = bytes_of(code->copy, function->size);
    code->arch = arch_native();
    code->origin = KCORE;
    return NULL;
}

static struct error *read_file_code(struct code *code, const struct symbol *function)
{
    struct image *image = code->image;
    struct binary *binary = image_binary(image);
    if (!binary)
        return error_remedy(error_new("the recorded build of %s was not found", image->key.path),
                            "Put it under a directory and name that with --symfs; -v shows where "
                            "it was sought.");
    if (!binary->arch)
        return error_new("%s is not for x86 or aarch64", binary->path);
    struct bytes rest = image_link_address(image, function->start, &code->address)
                            ? binary_bytes_at(binary, code->address)
                            : (struct bytes){0};
    if (!rest.left)
        return error_new("%s has no code at that address", binary->path);
    code->bytes = get_slice(&rest, MIN(rest.left, function->size));
    code->arch = binary->arch;
    code->origin = binary->path;
    code->unlinked = image->key.kind == IMAGE_MODULE;
    return NULL;
}

// A kernel patches itself as it starts, so its memory is truer than its file.
static struct error *read_kernel(struct code *code, const struct symbol *function)
{
    struct image *image = code->image;
    if (image->key.kind == IMAGE_KERNEL && image->all->options.vmlinux && image_binary(image))
        return read_file_code(code, function);
    struct error *error = read_running(code, function);
    if (error && image_binary(image)) {
        error_free(error);
        return read_file_code(code, function);
    }
    return error ? error_remedy(error_context(error, "there is no file of %s", image->name),
                                "Install the kernel's debug package, name its file with --vmlinux, "
                                "or run as root on the kernel that was recorded.")
                 : NULL;
}

struct error *code_read(struct code *code, struct image *image, const struct symbol *function)
{
    code->image = image;
    if (image->language)
        return error_new("a %s function has lines, but no instructions",
                         language_name(image->language));
    if (image->jit)
        return error_new("a recording does not hold the code that a runtime compiled");
    if (image->key.kind == IMAGE_OTHER || function->size == UINT64_MAX)
        return error_new("the recording does not say what code %s holds", image->name);
    if (function->size > FUNCTION_CODE_MAX)
        return error_new("the function is longer than %zu MB", FUNCTION_CODE_MAX / MIB);
    return (image_is_in_kernel(image) ? read_kernel : read_file_code)(code, function);
}

void code_deinit(struct code *code)
{
    free(code->copy);
}

const struct symbol *code_symbol_at(const struct code *code, u64 address)
{
    return code->copy ? kernel_listed_function(code->image->all, address)
                      : image_symbol_at(code->image, address);
}
