#include "host/kernel.h"

#include "base/file.h"
#include "base/parse.h"

#include <elf.h>
#include <stdio.h>
#include <sys/auxv.h>

static struct build_id build_id_in(const char *path)
{
    autobuffer struct buffer notes = {0};
    if (read_file(path, &notes, MIB) != 0)
        return (struct build_id){0};
    return build_id_from_notes(bytes_of(notes.data, notes.size));
}

struct build_id host_kernel_build_id(void)
{
    return build_id_in("/sys/kernel/notes");
}

struct build_id host_module_build_id(const char *name)
{
    autofree char *path = xasprintf("/sys/module/%.*s/notes/.note.gnu.build-id",
                                    (int)strcspn(name + 1, "]"), name + 1);
    return build_id_in(path);
}

bool host_module_is_out_of_tree(const char *name)
{
    autofree char *taint =
        read_text("/sys/module/%.*s/taint", (int)strcspn(name + 1, "]"), name + 1);
    return taint && strchr(taint, 'O');
}

u64 host_kernel_start(const char **symbol)
{
    // The list is in order of address, and only per-CPU data comes before the code.
    enum {
        LINES_PAST_STEXT = 8
    };
    FILE *list = fopen("/proc/kallsyms", "re");
    u64 start = 0;
    char line[1024];
    *symbol = "_text";
    for (size_t left = SIZE_MAX; list && left && fgets(line, sizeof line, list); left--) {
        bool is_text = ends_with(line, " _text\n");
        if (is_text || ends_with(line, " _stext\n")) {
            start = strtoull(line, NULL, 16);
            *symbol = is_text ? "_text" : "_stext";
            left = is_text ? 1 : LINES_PAST_STEXT;
        }
    }
    if (list)
        fclose(list);
    return start;
}

static int compare_modules(const void *left, const void *right)
{
    return COMPARE(((const struct module *)left)->start, ((const struct module *)right)->start);
}

// "ext4 983040 1 - Live 0xffffffffc0400000"
void host_modules(module_vec *modules)
{
    autofree char *text = read_text("/proc/modules");
    for (char *rest = text; rest;) {
        const char *line = strsep(&rest, "\n"), *address = strstr(line, " 0x");
        int length = (int)strcspn(line, " ");
        u64 start = address ? strtoull(address, NULL, 16) : 0;
        if (start)
            vec_push(modules, (struct module){xasprintf("[%.*s]", length, line), start,
                                              strtoull(line + length, NULL, 10)});
    }
    // The size includes data, which since Linux 6.4 lies elsewhere.
    vec_sort(modules, compare_modules);
    vec_each (module, modules)
        if (module != vec_last(modules))
            module->size = MIN(module->size, module[1].start - module->start);
}

void module_vec_free(module_vec *modules)
{
    vec_each (module, modules)
        free(module->name);
    vec_free(modules);
}

u64 host_module_address(const char *name)
{
    scoped(module_vec_free) module_vec modules = {0};
    host_modules(&modules);
    vec_each (module, &modules)
        if (streq(module->name, name))
            return module->start;
    return 0;
}

void *host_vdso(size_t *size)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        return NULL;
    *size = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize; // its last part
    return xmemdup(vdso, *size);
}
