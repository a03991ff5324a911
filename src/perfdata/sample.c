#include "perfdata/sample.h"

#include "perfdata/heap.h"

#define HAS(field) (type & PERF_SAMPLE_##field)

// Of the fields that end other records, those that follow the id, and those that follow the time.
static const u64 after_id = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
static const u64 after_time = after_id | PERF_SAMPLE_ID;

// Those that come before the time in a sample.
static const u64 before_time = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;

static size_t words(u64 fields)
{
    size_t count = 0;
    for (; fields; fields &= fields - 1)
        count++;
    return count;
}

// The word of a record's body that has `before` words before it, or for a record that is not a
// sample, `after` words after it.
static bool peek(const struct header *header, const struct record *record, size_t before,
                 size_t after, u64 *value)
{
    struct bytes body = record_body(header, record);
    get_bytes(&body, record->type == PERF_RECORD_SAMPLE ? before * sizeof(u64)
                                                        : body.left - (after + 1) * sizeof(u64));
    *value = get_u64(&body);
    return !body.overrun;
}

// Nearly every sample can do without the general ways below.
#define PLAIN_START (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define PLAIN_FIELDS                                                           \
    (PLAIN_START | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID | PERF_SAMPLE_CPU | \
     PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)

// The event of such a sample, which starts with those three fields and has its id just before or
// after them; or else NULL. `start` is where they are.
static inline const struct recorded_event *
plain_event(const struct header *header, const struct record *record, const u8 **start)
{
    const size_t head = sizeof(struct perf_event_header), word = sizeof(u64);
    if (record->type != PERF_RECORD_SAMPLE || record->size < head + 4 * word || header->swap ||
        !header->events.count)
        return NULL;
    u64 type = header->events.items[0]->attr.sample_type;
    if (header->events.count == 1) {
        *start = record->data + head + (HAS(IDENTIFIER) ? word : 0);
        return (type & PLAIN_START) == PLAIN_START ? header->events.items[0] : NULL;
    }
    if (!HAS(IDENTIFIER) && (type & (PLAIN_START | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID)) !=
                                (PLAIN_START | PERF_SAMPLE_ID))
        return NULL;
    *start = record->data + head + (HAS(IDENTIFIER) ? word : 0);
    u64 id = load_u64(HAS(IDENTIFIER) ? *start - word : *start + 3 * word);
    const struct near_id *near = &header->near_ids[id % NEAR_IDS];
    const struct recorded_event *event =
        likely(near->id == id) ? near->event : header_find_event(header, id);
    const u64 settled = PLAIN_START | PERF_SAMPLE_IDENTIFIER;
    return event && (event->attr.sample_type & settled) == (PLAIN_START | HAS(IDENTIFIER)) ? event
                                                                                           : NULL;
}

const struct recorded_event *record_event(const struct header *header, const struct record *record)
{
    if (header->events.count == 0)
        return NULL;
    // A file with several events keeps the id at the same place for all of them.
    const struct recorded_event *first = header->events.items[0];
    u64 type = first->attr.sample_type, id = 0;
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (header->events.count == 1 || (!is_sample && !first->attr.sample_id_all))
        return first;
    const u64 before_id = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    if (HAS(IDENTIFIER))
        peek(header, record, 0, 0, &id);
    else if (HAS(ID))
        peek(header, record, words(type & before_id), words(type & after_id), &id);
    return header_find_event(header, id) ?: id == 0 || !is_sample ? first : NULL;
}

bool record_time(const struct header *header, const struct record *record, u64 *time)
{
    const struct recorded_event *event = record_event(header, record);
    if (!event || (record->type != PERF_RECORD_SAMPLE && !event->attr.sample_id_all))
        return false;
    u64 type = event->attr.sample_type;
    return HAS(TIME) &&
           peek(header, record, words(type & before_time), words(type & after_time), time);
}

size_t sample_time_offset(const struct header *header, const struct recorded_event *event)
{
    u64 type = event->attr.sample_type;
    return !header->swap && HAS(TIME) && event->attr.sample_id_all
               ? sizeof(struct perf_event_header) + words(type & before_time) * sizeof(u64)
               : 0;
}

static inline void get_task(struct bytes *body, u64 type, struct sample *sample)
{
    sample->pid = HAS(TID) ? (i32)get_u32(body) : -1;
    sample->tid = HAS(TID) ? (i32)get_u32(body) : -1;
    sample->time = get_u64_if(body, HAS(TIME), 0);
}

static inline void get_origin(struct bytes *body, u64 type, struct sample *sample)
{
    sample->id = get_u64_if(body, HAS(ID), sample->id);
    get_u64_if(body, HAS(STREAM_ID), 0);
    sample->cpu = -1;
    if (HAS(CPU)) {
        sample->cpu = (i32)get_u32(body);
        get_u32(body);
    }
}

static inline struct bytes get_words(struct bytes *body, u64 count)
{
    return get_slice(body, MIN(count, RECORD_MAX) * sizeof(u64));
}

static size_t time_words(u64 format)
{
    return words(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static size_t reading_words(u64 format)
{
    return 1 + words(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

static struct bytes get_counts(struct bytes *body, u64 format)
{
    if (!(format & PERF_FORMAT_GROUP))
        return get_words(body, time_words(format) + reading_words(format));
    struct bytes ahead = *body;
    u64 members = get_u64(&ahead);
    return get_words(body,
                     1 + time_words(format) + MIN(members, RECORD_MAX) * reading_words(format));
}

bool sample_count(const struct sample *sample, size_t index, struct count *count)
{
    u64 format = sample->event->attr.read_format;
    struct bytes counts = sample->counts;
    bool grouped = format & PERF_FORMAT_GROUP;
    get_words(&counts, (grouped ? 1 + time_words(format) : 0) + index * reading_words(format));
    count->value = get_u64(&counts);
    get_words(&counts, grouped ? 0 : time_words(format));
    count->id = get_u64_if(&counts, format & PERF_FORMAT_ID, sample->id);
    return !counts.overrun && (grouped || index == 0);
}

static struct bytes get_branches(struct bytes *body, u64 type)
{
    u64 count = get_u64(body);
    count = MIN(count, RECORD_MAX);
    get_u64_if(body, type & PERF_SAMPLE_BRANCH_HW_INDEX, 0);
    struct bytes branches = get_slice(body, count * sizeof(struct perf_branch_entry));
    get_words(body, type & BRANCH_HAS_COUNTERS ? count : 0);
    return branches;
}

// A bit field of `width` bits that has `before` bits declared before it.
static u64 bit_field(u64 word, bool swap, unsigned before, unsigned width)
{
    return word >> (swap ? 64 - before - width : before) & ((UINT64_C(1) << width) - 1);
}

bool get_branch(struct bytes *branches, struct branch *branch)
{
    branch->from = get_u64(branches);
    branch->to = get_u64(branches);
    u64 flags = get_u64(branches);
    branch->mispredicted = bit_field(flags, branches->swap, 0, 1);
    branch->predicted = bit_field(flags, branches->swap, 1, 1);
    branch->in_transaction = bit_field(flags, branches->swap, 2, 1);
    branch->aborted = bit_field(flags, branches->swap, 3, 1);
    branch->cycles = bit_field(flags, branches->swap, 4, 16);
    branch->type = bit_field(flags, branches->swap, 20, 4);
    branch->speculation = bit_field(flags, branches->swap, 24, 2);
    branch->new_type = bit_field(flags, branches->swap, 26, 4);
    return !branches->overrun;
}

static struct registers get_registers(struct bytes *body, u64 mask)
{
    struct registers registers = {.abi = get_u64(body), .mask = mask};
    registers.values = get_words(body, registers.abi ? words(mask) : 0);
    return registers;
}

static struct bytes get_stack(struct bytes *body)
{
    struct bytes reserved = get_slice(body, get_u64(body));
    u64 filled = get_u64_if(body, reserved.left, 0);
    return get_slice(&reserved, MIN(filled, reserved.left));
}

static void get_memory_fields(struct bytes *body, const struct perf_event_attr *attr,
                              struct sample *sample)
{
    u64 type = attr->sample_type;
    sample->weight = get_u64_if(body, HAS(WEIGHT_TYPE), 0);
    if (HAS(WEIGHT_STRUCT)) {
        sample->instruction_latency = (u16)(sample->weight >> 32);
        sample->retire_latency = sample->weight >> 48;
        sample->weight = (u32)sample->weight;
    }
    sample->data_source = get_u64_if(body, HAS(DATA_SRC), 0);
    get_u64_if(body, HAS(TRANSACTION), 0);
    if (HAS(REGS_INTR))
        sample->interrupt = get_registers(body, attr->sample_regs_intr);
    sample->physical_address = get_u64_if(body, HAS(PHYS_ADDR), 0);
    sample->cgroup = get_u64_if(body, HAS(CGROUP), 0);
    sample->data_page_size = get_u64_if(body, HAS(DATA_PAGE_SIZE), 0);
    sample->code_page_size = get_u64_if(body, HAS(CODE_PAGE_SIZE), 0);
}

static bool decode_trailer(struct bytes body, u64 type, struct sample *sample)
{
    get_bytes(&body, body.left - words(type & SAMPLE_ID_FIELDS) * sizeof(u64));
    get_task(&body, type, sample);
    get_origin(&body, type, sample);
    sample->id = get_u64_if(&body, HAS(IDENTIFIER), sample->id);
    return !body.overrun;
}

// The fields of a fixed size are checked all at once. Slices are set member by member, since a copy
// of a struct that has just been put together stalls the processor.
static inline bool decode_plain(const struct record *record, const u8 *start, struct sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    const size_t word = sizeof(u64);
    const u64 type = attr->sample_type;
    const u8 *data = record->data, *end = data + record->size, *at = start + 3 * word;
    size_t after_chain = HAS(RAW) ? sizeof(u32) : 0;
    if (unlikely((size_t)(end - at) <
                 word * (!!HAS(ID) + !!HAS(CPU) + !!HAS(PERIOD) + !!HAS(CALLCHAIN)) + after_chain))
        return false;
    sample->ip = load_u64(start);
    sample->pid = (i32)load_u32(start + word);
    sample->tid = (i32)load_u32(start + word + sizeof(u32));
    sample->time = load_u64(start + 2 * word);
    sample->id = HAS(ID) ? load_u64(at) : HAS(IDENTIFIER) ? load_u64(start - word) : 0;
    at += HAS(ID) ? word : 0;
    sample->cpu = HAS(CPU) ? (i32)load_u32(at) : -1;
    at += HAS(CPU) ? word : 0;
    sample->period = HAS(PERIOD) ? load_u64(at) : attr->freq ? 1 : MAX(attr->sample_period, 1);
    at += HAS(PERIOD) ? word : 0;
    sample->chain_start = at - data;
    sample->chain.left = sample->raw.left = 0;
    if (HAS(CALLCHAIN)) {
        u64 depth = load_u64(at);
        at += word;
        if (unlikely(depth > (end - at - after_chain) / word))
            return false;
        sample->chain.at = at;
        sample->chain.left = depth * word;
        at += depth * word;
    }
    sample->chain_end = at - data;
    if (HAS(RAW)) {
        size_t size = load_u32(at);
        at += sizeof(u32);
        if (unlikely(size > (size_t)(end - at)))
            return false;
        sample->raw.at = at;
        sample->raw.left = size;
        at += size;
    }
    sample->user_start = sample->user_end = at - data;
    return true;
}

bool decode_plain_sample(const struct header *header, const struct record *record,
                         struct sample *sample)
{
    const u8 *start;
    sample->misc = record->misc;
    sample->event = plain_event(header, record, &start);
    return sample->event && !(sample->event->attr.sample_type & ~PLAIN_FIELDS) &&
           decode_plain(record, start, sample);
}

bool decode_sample(const struct header *header, const struct record *record, struct sample *sample)
{
    explicit_bzero(sample, sizeof *sample); // an initialiser becomes `rep stos`, which is slower
    if (decode_plain_sample(header, record, sample))
        return true;
    sample->event = sample->event ?: record_event(header, record);
    if (!sample->event)
        return false;
    const struct perf_event_attr *attr = &sample->event->attr;
    struct bytes body = record_body(header, record);
    u64 type = attr->sample_type;
    if (record->type != PERF_RECORD_SAMPLE)
        return decode_trailer(body, attr->sample_id_all ? type : 0, sample);

    sample->id = get_u64_if(&body, HAS(IDENTIFIER), 0);
    sample->ip = get_u64_if(&body, HAS(IP), 0);
    get_task(&body, type, sample);
    sample->address = get_u64_if(&body, HAS(ADDR), 0);
    get_origin(&body, type, sample);
    sample->period = get_u64_if(&body, HAS(PERIOD), attr->freq ? 1 : MAX(attr->sample_period, 1));
    if (HAS(READ))
        sample->counts = get_counts(&body, attr->read_format);
    sample->chain_start = record->size - body.left;
    if (HAS(CALLCHAIN))
        sample->chain = get_words(&body, get_u64(&body));
    sample->chain_end = record->size - body.left;
    if (HAS(RAW))
        sample->raw = get_slice(&body, get_u32(&body));
    if (HAS(BRANCH_STACK))
        sample->branches = get_branches(&body, attr->branch_sample_type);
    sample->user_start = record->size - body.left;
    if (HAS(REGS_USER))
        sample->user = get_registers(&body, attr->sample_regs_user);
    if (HAS(STACK_USER))
        sample->stack = get_stack(&body);
    sample->user_end = record->size - body.left;
    get_memory_fields(&body, attr, sample);
    if (unlikely(attr_heap_event(attr)))
        sample->time -= MIN(sample->weight, sample->time);
    return !body.overrun;
}

void encode_sample_id(struct buffer *out, const struct sample *sample)
{
    u64 type = sample->event->attr.sample_id_all ? sample->event->attr.sample_type : 0;
    if (HAS(TID))
        put_bytes(out, (i32[]){sample->pid, sample->tid}, sizeof(u64));
    if (HAS(TIME))
        put_u64(out, sample->time);
    if (HAS(ID))
        put_u64(out, sample->id);
    if (HAS(STREAM_ID))
        put_u64(out, sample->id);
    if (HAS(CPU))
        put_bytes(out, (i32[]){sample->cpu, 0}, sizeof(u64));
    if (HAS(IDENTIFIER))
        put_u64(out, sample->id);
}
