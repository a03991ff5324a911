#include "events/pmu.h"

#include "base/file.h"
#include "base/parse.h"
#include "host/cpus.h"
#include "host/sysfs.h"

#include <fnmatch.h>
#include <strings.h>

static int cores_first(const void *a, const void *b)
{
    const struct pmu *left = a, *right = b;
    return COMPARE(right->is_core, left->is_core) ?: strverscmp(left->name, right->name);
}

static void read_pmu(struct pmu_list *pmus, const char *name, bool cores_only)
{
    autofree char *directory = xasprintf("%s/bus/event_source/devices/%s", sysfs_root(), name);
    // A core PMU lists its CPUs in `cpus`, if at all; the others name one a package in `cpumask`.
    autofree char *cpus = read_text("%s/cpus", directory);
    bool is_core = cpus || streq(name, "cpu") || streq(name, "cpum_cf");
    i64 type = is_core || !cores_only ? read_number(-1, "%s/type", directory) : -1;
    if (type < 0)
        return;
    struct pmu pmu = {.name = xstrdup(name), .type = (u32)type, .is_core = is_core};
    if (!cpus)
        cpus = read_text("%s/cpumask", directory);
    if (cpus && !parse_ranges(cpus, HIGHEST_CPU, &pmu.cpus))
        pmu.cpus.count = 0;
    pmu.directory = take(directory);
    pmus->cores += is_core;
    vec_push(pmus, pmu);
}

static void read_pmus(struct pmu_list *pmus, bool cores_only)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s/bus/event_source/devices", sysfs_root());
    vec_each (name, &names)
        read_pmu(pmus, *name, cores_only);
    vec_sort(pmus, cores_first);
    vec_each (pmu, pmus)
        pmu->is_hybrid = pmu->is_core && pmus->cores > 1;
}

void pmu_list_read(struct pmu_list *pmus)
{
    read_pmus(pmus, false);
}

void pmu_list_read_cores(struct pmu_list *pmus)
{
    read_pmus(pmus, true);
}

void pmu_list_free(struct pmu_list *pmus)
{
    vec_each (pmu, pmus) {
        free(pmu->name);
        free(pmu->directory);
        vec_free(&pmu->cpus);
    }
    vec_free(pmus);
}

static bool is_instance_of(const char *name, const char *pattern)
{
    if (!starts_with(name, pattern))
        return fnmatch(pattern, name, 0) == 0;
    const char *suffix = name + strlen(pattern);
    const char *digits = *suffix == '_' ? "_0123456789abcdef" : "0123456789";
    return !suffix[strspn(suffix, digits)];
}

bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
    static const char prefix[] = "uncore_";
    return is_instance_of(pmu->name, pattern) ||
           (starts_with(pmu->name, prefix) && is_instance_of(pmu->name + strlen(prefix), pattern));
}

void pmu_alias_names(const struct pmu *pmu, string_vec *names)
{
    scoped(string_vec_free) string_vec files = {0};
    list_directory(&files, "%s/events", pmu->directory);
    vec_each (file, &files)
        if (!ends_with(*file, ".unit") && !ends_with(*file, ".scale") &&
            !ends_with(*file, ".per-pkg") && !ends_with(*file, ".snapshot"))
            vec_push(names, take(*file));
}

bool pmu_alias_find(const struct pmu *pmu, const char *name, struct pmu_alias *alias)
{
    scoped(string_vec_free) string_vec names = {0};
    pmu_alias_names(pmu, &names);
    *alias = (struct pmu_alias){0};
    vec_each (known, &names) {
        if (strcasecmp(*known, name) != 0)
            continue;
        alias->terms = read_text("%s/events/%s", pmu->directory, *known) ?: xstrdup("");
        alias->unit = read_text("%s/events/%s.unit", pmu->directory, *known);
        alias->scale = read_text("%s/events/%s.scale", pmu->directory, *known);
        return true;
    }
    return false;
}

bool pmu_has_alias(const struct pmu *pmu, const char *name)
{
    scoped(pmu_alias_free) struct pmu_alias alias = {0};
    return pmu_alias_find(pmu, name, &alias);
}

void pmu_alias_free(struct pmu_alias *alias)
{
    free(take(alias->terms));
    free(take(alias->unit));
    free(take(alias->scale));
}

void pmu_format_names(const struct pmu *pmu, string_vec *names)
{
    list_directory(names, "%s/format", pmu->directory);
}

// The file reads "config1:0-7,32-35".
bool pmu_format_find(const struct pmu *pmu, const char *name, struct pmu_format *format)
{
    autofree char *text = read_text("%s/format/%s", pmu->directory, name);
    const char *colon = text && starts_with(text, "config") ? strchr(text, ':') : NULL;
    autovec int_vec bits = {0};
    if (!colon || !parse_ranges(colon + 1, 63, &bits))
        return false;
    *format = (struct pmu_format){.word = colon[-1] == 'g' ? 0 : colon[-1] - '0'};
    vec_each (bit, &bits)
        format->mask |= UINT64_C(1) << *bit;
    return true;
}

struct error *pmu_format_store(struct pmu_format format, u64 value, struct perf_event_attr *attr)
{
    __u64 *const words[] = {&attr->config, &attr->config1, &attr->config2};
    int width = __builtin_popcountll(format.mask);
    if (width < 64 && value >> width)
        return error_new("%#" PRIx64 " is too big: the most that fits is %#" PRIx64, value,
                         (UINT64_C(1) << width) - 1);
    if (format.word >= ARRAY_SIZE(words))
        return value ? error_new("terms in config%u are not supported", format.word) : NULL;
    *words[format.word] &= ~format.mask;
    for (u64 left = format.mask; left; left &= left - 1, value >>= 1)
        if (value & 1)
            *words[format.word] |= left & -left;
    return NULL;
}
