#include "events/metric_files.h"

#include "base/file.h"
#include "base/library.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <unistd.h>

enum {
    FILE_MAX_MB = 32
};

// clang-format off
#define SYMBOLS(each) \
    each(json_loadb) each(json_delete) each(json_array_get) each(json_object_get) each(json_string_value)
// clang-format on
SYMBOLS(LIBRARY_IMPORT)
static struct {
    SYMBOLS(LIBRARY_MEMBER)
} jansson;

static const char *text_of(const json_t *entry, const char *key)
{
    return jansson.json_string_value(jansson.json_object_get(entry, key)) ?: "";
}

// Where an event may use either of two codes, this is the first.
static u64 number_of(const json_t *entry, const char *key)
{
    return strtoull(text_of(entry, key), NULL, 0);
}

static const char *pmu_of(struct metric_files *files, const json_t *entry)
{
    static const char *const renamed[][2] = {
        {"L3PMC", "amd_l3"}, {"DFPMC", "amd_df"}, {"UMCPMC", "amd_umc"}, {"CBO", "cbox"},
        {"SBO", "sbox"},     {"QPI LL", "qpi"},   {"UPI LL", "upi"},     {"iMPH-U", "arb"},
        {"core", ""},        {"cpu", ""},
    };
    const char *unit = text_of(entry, "Unit");
    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
        if (streq(unit, renamed[i][0]))
            return renamed[i][1];
    char *name = arena_strdup(&files->texts, unit);
    for (char *at = name; *at; at++)
        *at = (char)tolower((u8)*at);
    return name;
}

// Intel lists the events of its fixed counters without the codes that select them.
static const char *fixed_terms(const char *name)
{
    static const char *const fixed[][2] = {
        {"inst_retired.any", "event=0xc0"},
        {"cpu_clk_unhalted.thread", "event=0x3c"},
        {"cpu_clk_unhalted.core", "event=0x3c"},
        {"cpu_clk_unhalted.thread_any", "event=0x3c,any=1"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        if (strcasecmp(name, fixed[i][0]) == 0)
            return fixed[i][1];
    return NULL;
}

static void add_event(struct metric_files *files, const json_t *entry, const char *name)
{
    static const char *const terms[][2] = {
        {"UMask", "umask"},
        {"CounterMask", "cmask"},
        {"Invert", "inv"},
        {"EdgeDetect", "edge"},
        {"AnyThread", "any"},
        {"PortMask", "ch_mask"},
        {"FCMask", "fc_mask"},
        {"RdWrMask", "rdwrmask"},
        {"EnAllCores", "enallcores"},
        {"EnAllSlices", "enallslices"},
        {"SliceId", "sliceid"},
        {"ThreadMask", "threadmask"},
    };
    autobuffer struct buffer text = {0};
    put_format(&text, "event=%#" PRIx64,
               number_of(entry, "EventCode") | number_of(entry, "ExtSel") << 8);
    for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
        if (number_of(entry, terms[i][0]))
            put_format(&text, ",%s=%#" PRIx64, terms[i][1], number_of(entry, terms[i][0]));
    if (strchr(text_of(entry, "Filter"), '='))
        put_format(&text, ",%s", text_of(entry, "Filter"));
    u64 msr = number_of(entry, "MSRIndex");
    if (msr)
        put_format(&text, ",%s=%#" PRIx64,
                   msr == 0x3f6   ? "ldlat"
                   : msr == 0x3f7 ? "frontend"
                                  : "offcore_rsp",
                   number_of(entry, "MSRValue"));
    vec_push(&files->events,
             (struct listed_event){arena_strdup(&files->texts, name), pmu_of(files, entry),
                                   fixed_terms(name)
                                       ?: arena_strdup(&files->texts, buffer_string(&text))});
}

// A field of a metric. What its entry leaves out is as the architecture has it.
static const char *kept_text(struct metric_files *files, const json_t *entry, const char *key,
                             const char *standard)
{
    return arena_strdup(&files->texts, *text_of(entry, key) ? text_of(entry, key) : standard ?: "");
}

static void add_metric(struct metric_files *files, const json_t *entry, struct listed_metric base)
{
    struct listed_metric metric = {kept_text(files, entry, "MetricName", base.name),
                                   kept_text(files, entry, "MetricExpr", base.formula),
                                   kept_text(files, entry, "MetricGroup", base.groups),
                                   kept_text(files, entry, "ScaleUnit", base.scale),
                                   pmu_of(files, entry)};
    if (*metric.name && *metric.formula)
        vec_push(&files->metrics, metric);
}

static struct error *add_standard(struct metric_files *files, const json_t *entry, const char *name)
{
    const struct metric_files *standard = files->standard;
    const struct listed_event *event = standard ? listed_event(standard, name, "") : NULL;
    const struct listed_metric *metric = standard ? listed_metric(standard, name, "") : NULL;
    if (event && *text_of(entry, "EventCode"))
        add_event(files, entry, name);
    else if (event)
        vec_push(&files->events, *event);
    else if (metric)
        add_metric(files, entry, *metric);
    else
        return error_remedy(error_new("the standard event %s is not defined", name),
                            "The files beside mapfile.csv define those: leave the directory where "
                            "it is in Linux's source.");
    return NULL;
}

static struct error *add_entry(struct metric_files *files, const json_t *entry)
{
    if (*text_of(entry, "ArchStdEvent"))
        return add_standard(files, entry, text_of(entry, "ArchStdEvent"));
    if (*text_of(entry, "EventName"))
        add_event(files, entry, text_of(entry, "EventName"));
    else
        add_metric(files, entry, (struct listed_metric){0});
    return NULL;
}

struct error *metric_files_parse(struct metric_files *files, const char *text, size_t size)
{
    if (!LIBRARY_LOAD(&jansson, "libjansson.so.4", SYMBOLS))
        return error_remedy(error_new("reading JSON takes Jansson"),
                            libraries_are_linked_in()
                                ? "The portable binary lacks it: use the Debian package."
                                : "Install libjansson4.");
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t fault;
    json_t *list = jansson.json_loadb(text + mark, size - mark, 0, &fault);
    if (!list)
        return error_new("line %d is not JSON: %s", fault.line, fault.text);
    const json_t *entry;
    struct error *error = NULL;
    for (size_t i = 0; !error && (entry = jansson.json_array_get(list, i)); i++)
        error = add_entry(files, entry);
    jansson.json_delete(list);
    return error;
}

static struct error *read_directory(struct metric_files *files, const char *directory)
{
    scoped(string_vec_free) string_vec names = {0};
    if (!list_directory(&names, "%s", directory))
        return error_errno(errno, "cannot list %s", directory);
    vec_each (name, &names) {
        if (!ends_with(*name, ".json"))
            continue;
        autofree char *path = xasprintf("%s/%s", directory, *name);
        autobuffer struct buffer text = {0};
        int failure = read_file(path, &text, FILE_MAX_MB * MIB);
        if (failure)
            return failure == EFBIG ? error_new("%s is larger than %d MB", path, FILE_MAX_MB)
                                    : error_errno(failure, "cannot read %s", path);
        struct error *error = metric_files_parse(files, buffer_string(&text), text.size);
        TRY(error ? error_context(error, "%s", path) : NULL);
    }
    return NULL;
}

// An architecture's directory has a list of its CPUs, whose own lie one or two levels down.
static struct error *read_standard(struct metric_files *files, const char *directory)
{
    static const char *const parents[] = {"..", "../.."};
    for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
        autofree char *parent = xasprintf("%s/%s", directory, parents[i]);
        autofree char *list = xasprintf("%s/mapfile.csv", parent);
        if (access(list, F_OK) == 0)
            return read_directory(files->standard = xcalloc(1, sizeof *files), parent);
    }
    return NULL;
}

struct error *metric_files_read(struct metric_files *files, const char *directory)
{
    TRY(read_standard(files, directory) ?: read_directory(files, directory));
    return files->metrics.count
               ? NULL
               : error_remedy(error_new("%s has no metrics", directory),
                              "Name your CPU's directory, such as tools/perf/pmu-events/arch/x86/"
                              "amdzen4 in Linux's source.");
}

void metric_files_deinit(struct metric_files *files)
{
    if (files->standard)
        metric_files_deinit(files->standard);
    free(files->standard);
    vec_free(&files->metrics);
    vec_free(&files->events);
    arena_deinit(&files->texts);
}

#define FIND_LISTED(list, wanted, wanted_pmu)                                                    \
    ({                                                                                           \
        __typeof__(&*(list)->items) found = NULL;                                                \
        vec_each (each, list)                                                                    \
            if (strcasecmp(each->name, wanted) == 0 && (!found || streq(each->pmu, wanted_pmu))) \
                found = each;                                                                    \
        found;                                                                                   \
    })

const struct listed_metric *listed_metric(const struct metric_files *files, const char *name,
                                          const char *pmu)
{
    return FIND_LISTED(&files->metrics, name, pmu);
}

const struct listed_event *listed_event(const struct metric_files *files, const char *name,
                                        const char *pmu)
{
    return FIND_LISTED(&files->events, name, pmu)
               ?: files->standard ? listed_event(files->standard, name, pmu)
                                  : NULL;
}

bool metric_is_in_group(const struct listed_metric *metric, const char *group)
{
    scoped(string_vec_free) string_vec groups = {0};
    string_vec_split(&groups, metric->groups, ";");
    vec_each (each, &groups)
        if (strcasecmp(*each, group) == 0)
            return true;
    return false;
}
