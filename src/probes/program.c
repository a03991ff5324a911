#include "probes/program.h"

#include "base/file.h"
#include "host/kernel.h"
#include "host/workload.h"
#include "probes/syntax.h"
#include "symbols/demangle.h"
#include "symbols/elf/symbols.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <dwarf.h>
#include <errno.h>
#include <unistd.h>

// ---- Names of functions

// Cuts off what marks a specialised copy. False for a part that is only reached from the whole.
static bool strip_suffixes(char *name)
{
    static const char *const copies[] = {".isra.", ".constprop.", ".lto_priv.", ".llvm.",
                                         ".localalias"};
    if (starts_with(name, "__pfx_") || starts_with(name, "__cfi_"))
        return false;
    if (!strpbrk(name, ".@"))
        return true;
    if (ends_with(name, ".cold") || strstr(name, ".cold.") || strstr(name, ".part."))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
        char *suffix = strstr(name, copies[i]);
        if (suffix)
            *suffix = '\0';
    }
    *strchrnul(name, '@') = '\0';
    return true;
}

char *function_name(const char *symbol)
{
    autofree char *bare = xstrdup(symbol);
    if (!strip_suffixes(bare))
        return NULL;
    autofree char *written = demangle_signature(bare);
    return written && name_can_be_typed(written) ? take(written) : take(bare);
}

bool function_is_named(const char *symbol, const char *wanted, bool as_glob)
{
    bool (*matches)(const char *, const char *) = as_glob ? name_matches : streq;
    bool is_mangled = is_cpp_or_rust(symbol);
    if (streq(symbol, wanted))
        return true;
    if (!is_mangled && !as_glob && !starts_with(symbol, wanted))
        return false;
    autofree char *bare = xstrdup(symbol);
    if (!strip_suffixes(bare))
        return false;
    if (!is_mangled || is_cpp_or_rust(wanted))
        return matches(wanted, bare);
    autofree char *written = strchr(wanted, '(') ? demangle_signature(bare) : NULL;
    autofree char *brief = demangle(bare);
    if ((written && matches(wanted, written)) || matches(wanted, brief ?: bare))
        return true;
    char *tag = brief ? strstr(brief, "[abi:") : NULL;
    if (tag && ends_with(tag, "]"))
        *tag = '\0';
    return tag && matches(wanted, brief);
}

// ---- Programs and libraries

static struct error *cannot_read(const char *path, int number)
{
    if (number == ENOEXEC)
        return error_remedy(error_new("%s is not an ELF file", path),
                            "Probes go into machine code. For a script, name its interpreter.");
    return error_errno(number, "cannot open %s", path);
}

// The dynamic linker's cache ends with the paths of all libraries, each with a NUL after it.
static char *find_library(const char *name)
{
    autobuffer struct buffer cache = {0};
    if (read_file("/etc/ld.so.cache", &cache, 64 * MIB) != 0)
        return NULL;
    autofree char *stem = xasprintf("%s.so", name);
    const char *end = buffer_string(&cache) + cache.size;
    for (const char *path = cache.data; path < end; path += strlen(path) + 1) {
        if (*path != '/' || !(streq(path_base(path), name) || starts_with(path_base(path), stem)))
            continue;
        struct binary *library = binary_open(path);
        bool is_native = library && library->arch == arch_native();
        binary_destroy(library);
        if (is_native)
            return xstrdup(path);
    }
    return NULL;
}

static char *find_executable(const struct program_request *request)
{
    const char *name = request->executable;
    if (request->namespace_of)
        return xasprintf("/proc/%d/root/%s", request->namespace_of, name + (*name == '/'));
    autofree char *found = access(name, F_OK) == 0
                               ? NULL
                               : find_command(name) ?: find_library(name);
    // These lead into containers and to deleted files, but only if the kernel follows them.
    char *resolved = starts_with(name, "/proc/") ? NULL : realpath(found ?: name, NULL);
    return resolved ?: xstrdup(name);
}

static struct error *adopt(struct program *program, enum image_kind kind, const char *path)
{
    program->binary = kind == IMAGE_MODULE ? binary_read(path) : binary_open(path);
    if (!program->binary)
        return cannot_read(path, errno);
    program->image = images_get(&program->images, &(struct image_key){kind, path});
    image_adopt(program->image, program->binary);
    return NULL;
}

static struct error *open_executable(struct program *program)
{
    autofree char *path = find_executable(&program->request);
    program->kind = PROGRAM_USER;
    program->name = arena_strdup(&program->arena, path);
    return adopt(program, IMAGE_FILE, path);
}

// ---- The kernel and its modules

static void find_running(struct program *program, const struct image_key *key)
{
    program->image = images_get(&program->images, key);
    program->binary = image_binary(program->image);
}

static bool is_another_build(const struct binary *binary, struct build_id running)
{
    return running.size && binary->build_id.size && !build_id_equal(&running, &binary->build_id);
}

static struct error *open_kernel(struct program *program)
{
    program->kind = PROGRAM_KERNEL;
    program->name = "the kernel";
    struct build_id running = host_kernel_build_id();
    if (!program->request.vmlinux) {
        find_running(program, &(struct image_key){IMAGE_KERNEL, "[kernel.kallsyms]", running});
        return NULL;
    }
    TRY(adopt(program, IMAGE_KERNEL, program->request.vmlinux));
    program->is_stale = is_another_build(program->binary, running);
    return NULL;
}

static const char *name_in_modinfo(const struct binary *module)
{
    for (struct bytes entries = binary_section_bytes(module, ".modinfo"); entries.left;) {
        const char *entry = get_cstring(&entries);
        if (starts_with(entry, "name="))
            return entry + strlen("name=");
    }
    return NULL;
}

static struct error *open_module(struct program *program)
{
    const char *given = program->request.module, *name = given;
    if (strchr(given, '/') || strstr(given, ".ko")) {
        TRY(adopt(program, IMAGE_MODULE, given));
        if (!(name = name_in_modinfo(program->binary)) || !program->binary->placed.count)
            return error_remedy(error_new("%s is not a kernel module", given),
                                "Name a program or a library with -x.");
    }
    char *plain = arena_strdup(&program->arena, name);
    for (char *dash = plain; (dash = strchr(dash, '-'));)
        *dash = '_';
    program->kind = PROGRAM_MODULE;
    program->name = plain;

    autofree char *bracketed = xasprintf("[%s]", plain);
    autofree char *state = read_text("/sys/module/%s/initstate", plain);
    struct build_id running = host_module_build_id(bracketed);
    if (program->binary)
        program->is_stale = is_another_build(program->binary, running);
    else if (state)
        find_running(program, &(struct image_key){IMAGE_MODULE, bracketed, running});
    else
        return error_remedy(error_new("no module called %s is loaded", given),
                            "Load it, or give the path of its .ko file. If it is built into the "
                            "kernel, leave out -m.");
    return NULL;
}

static struct error *read_kallsyms(struct program *program)
{
    int failure =
        program->kallsyms.contents.size ? 0 : kallsyms_list(&program->kallsyms, "/proc/kallsyms");
    if (failure)
        return error_errno(failure, "cannot read /proc/kallsyms");
    if (program->kallsyms.hidden)
        return error_remedy(error_new("the kernel's addresses are hidden"),
                            geteuid() ? "Run it with sudo." : "sysctl kernel.kptr_restrict=1");
    return NULL;
}

static struct error *list_from_kallsyms(struct program *program)
{
    TRY(read_kallsyms(program));
    const char *wanted = program->kind == PROGRAM_MODULE ? program->image->name : "";
    vec_each (symbol, &program->kallsyms.table.symbols)
        if (streq(kallsyms_module(symbol) ?: "", wanted))
            symtab_add(&program->functions, symbol);
    return NULL;
}

const char *program_symbol_list(struct program *program)
{
    if (!program->symbol_list.data && read_file("/proc/kallsyms", &program->symbol_list, GIB) != 0)
        program->symbol_list.size = 0;
    return buffer_string(&program->symbol_list);
}

void program_modules_with(struct program *program, const char *function, string_vec *modules)
{
    if (program->kind != PROGRAM_KERNEL || program->is_stale || !succeeded(read_kallsyms(program)))
        return;
    vec_each (symbol, &program->kallsyms.table.symbols) {
        const char *module = kallsyms_module(symbol);
        if (!module || streq(module, "[bpf]") || !function_is_named(symbol->name, function, true))
            continue;
        autofree char *name = xstrndup(module + 1, strcspn(module + 1, "]"));
        if (!string_vec_has(modules, name))
            vec_push(modules, take(name));
    }
}

// ---- All of them

struct error *program_open(struct program *program, const struct program_request *request,
                           struct notes *notes)
{
    program->request = *request;
    program->notes = notes;
    uname(&program->system);
    images_init(&program->images, &(struct symbol_options){.symfs = request->symfs}, notes);
    program->images.release = program->system.release;
    TRY(request->executable ? open_executable(program)
        : request->module   ? open_module(program)
                            : open_kernel(program));
    if (!(program->arch = program->binary ? program->binary->arch : arch_native()))
        return error_new("%s is for a kind of processor that cannot be probed", program->name);
    if (program->binary)
        elf_symbols_list(&program->functions, program->binary, image_debug(program->image));
    else
        TRY(list_from_kallsyms(program));
    if (program->kind != PROGRAM_KERNEL)
        return NULL;

    // On aarch64 it lies before the code, so it is not among the functions.
    program->text =
        program->binary ? binary_symbol_address(program->binary, "_text") : program->kallsyms.text;
    if (program->binary && !program->text)
        return error_remedy(error_new("%s is not a kernel with symbols", program->binary->path),
                            "Name the vmlinux of your kernel's debug package.");
    return NULL;
}

void program_close(struct program *program)
{
    if (!program->images.release)
        return;
    btf__free(program->btf);
    btf__free(program->base_btf);
    dwarf_cfi_end(program->unwinding);
    dwarf_end(program->frames);
    dwarf_end(program->dwarf);
    dwarf_end(program->shared);
    vec_free(&program->units);
    symtab_deinit(&program->functions);
    symtab_deinit(&program->by_address);
    buffer_free(&program->symbol_list);
    kallsyms_deinit(&program->kallsyms);
    images_deinit(&program->images);
    arena_deinit(&program->arena);
    *program = (struct program){0};
}

static struct binary *debug_file(struct program *program)
{
    return program->binary ? image_debug(program->image) ?: program->binary : NULL;
}

Dwarf *program_dwarf(struct program *program)
{
    struct binary *file = program->sought_dwarf ? NULL : debug_file(program);
    program->sought_dwarf = true;
    if (!file || !binary_has_dwarf(file))
        return program->dwarf;
    program->sections = debug_sections_read_with_variables(file);
    program->dwarf = dwarf_over(file, &program->sections);
    struct binary *shared = image_shared_debug(program->image);
    if (program->dwarf && shared && (program->shared = dwarf_open_shared(shared)))
        dwarf_setalt(program->dwarf, program->shared);

    Dwarf_Die die;
    u8 type;
    for (Dwarf_CU *unit = NULL; program->dwarf && dwarf_get_units(program->dwarf, unit, &unit, NULL,
                                                                  &type, &die, NULL) == 0;)
        if (die.addr && (type == DW_UT_compile || type == DW_UT_skeleton))
            vec_push(&program->units, die);
    if (!program->dwarf || file->damaged)
        image_warn_of_damage(program->image, file->path);
    return program->dwarf;
}

const struct btf *program_btf(struct program *program)
{
    if (program->sought_btf || program->kind == PROGRAM_USER || program->is_stale)
        return program->btf;
    program->sought_btf = true;
    libbpf_set_print(NULL);
    program->btf = btf__load_vmlinux_btf();
    if (program->btf && program->kind == PROGRAM_MODULE) {
        program->base_btf = program->btf;
        program->btf = btf__load_module_btf(program->name, program->base_btf);
    }
    return program->btf;
}

const struct symbol *program_function_at(struct program *program, u64 address)
{
    struct symtab *table = &program->by_address;
    if (!table->symbols.count && program->binary) {
        elf_symbols_load(table, program->binary, image_debug(program->image));
    } else if (!table->symbols.count) {
        vec_each (symbol, &program->functions.symbols)
            symtab_add(table, symbol);
        kallsyms_infer_sizes(table);
    }
    return symtab_find(table, address);
}

Dwarf_Frame *program_frame_at(struct program *program, u64 address)
{
    if (!program->sought_frames && program->binary) {
        program->frames = dwarf_open_frames(debug_file(program));
        if (program->kind != PROGRAM_MODULE)
            program->unwinding = dwarf_getcfi_elf(program->binary->elf);
    }
    program->sought_frames = true;
    Dwarf_Frame *frame;
    return dwarf_cfi_addrframe(program->unwinding, address, &frame) == 0 ||
                   dwarf_cfi_addrframe(dwarf_getcfi(program->frames), address, &frame) == 0
               ? frame
               : NULL;
}

struct error *program_lacks_dwarf(const struct program *program, const char *things)
{
    static const char *const remedies[] = {
        [PROGRAM_USER] =
            "Build it with -g and without -gsplit-dwarf, or install its debug package.",
        [PROGRAM_KERNEL] = "Install the kernel's debug package, or name its vmlinux with -k.",
        [PROGRAM_MODULE] = ("Install the kernel's debug package, or give -m the path of a .ko file "
                            "that was built with -g."),
    };
    return error_remedy(
        error_new("%s need debug data, and %s has none for this code", things, program->name), "%s",
        remedies[program->kind]);
}

bool program_file_offset(const struct program *program, u64 address, u64 *offset)
{
    return image_offset(program->image, address, offset);
}
