#include "events/vendor.h"

#include "base/library.h"

#include <ctype.h>
#include <perfmon/pfmlib.h>

#define FUNCTIONS(each)                                                                            \
    each(pfm_initialize) each(pfm_strerror) each(pfm_get_os_event_encoding) each(pfm_get_pmu_info) \
        each(pfm_get_event_info) each(pfm_get_event_attr_info) each(pfm_get_event_next)

FUNCTIONS(LIBRARY_IMPORT)

struct library {
    FUNCTIONS(LIBRARY_MEMBER)
};

// The argument for PFM_OS_PERF_EVENT. The header that declares it clashes with the kernel's.
struct encoding {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};

// The library stays loaded, and loading it again costs nothing.
static bool load(struct library *library)
{
    return LIBRARY_LOAD(library, "libpfm.so.4", FUNCTIONS) &&
           library->pfm_initialize() == PFM_SUCCESS;
}

bool vendor_events_available(void)
{
    struct library library;
    return load(&library);
}

bool vendor_event_encode(const char *name, struct perf_event_attr *attr, const char **objection)
{
    struct library library;
    *objection = NULL;
    if (!load(&library))
        return false;
    union {
        struct perf_event_attr attr;
        char room_for_a_newer_one[512];
    } encoded = {.room_for_a_newer_one = {0}};
    struct encoding request = {.attr = &encoded.attr, .size = sizeof request};
    int result = library.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH,
                                                   PFM_OS_PERF_EVENT, &request);
    if (result != PFM_SUCCESS) {
        *objection = result == PFM_ERR_NOTFOUND ? NULL : library.pfm_strerror(result);
        return false;
    }
    attr->type = encoded.attr.type;
    attr->config = encoded.attr.config;
    attr->config1 = encoded.attr.config1;
    attr->config2 = encoded.attr.config2;
    attr->exclude_user = encoded.attr.exclude_user;
    attr->exclude_kernel = encoded.attr.exclude_kernel;
    return encoded.attr.type != PERF_TYPE_TRACEPOINT; // those are ours to find
}

static char *lowered(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((u8)*at);
    return text;
}

static void visit_event(const struct library *library, const char *pmu, int index,
                        vendor_visitor *visit, void *context)
{
    pfm_event_info_t event = {.size = sizeof event};
    if (library->pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (library->pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        autofree char *name = lowered(xasprintf("%s.%s", event.name, mask.name));
        visit(context, pmu, name, mask.desc);
        has_masks = true;
    }
    autofree char *name = lowered(xstrdup(event.name));
    if (!has_masks)
        visit(context, pmu, name, event.desc);
}

void vendor_events_each(vendor_visitor *visit, void *context)
{
    struct library library;
    if (!load(&library))
        return;
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (library.pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        for (int index = pmu.first_event; index != -1; index = library.pfm_get_event_next(index))
            visit_event(&library, pmu.name, index, visit, context);
    }
}
