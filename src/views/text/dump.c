#include "views/text/dump.h"

#include "views/escape.h"

enum {
    BYTES_IN_LINE = 16
};

static void put_bytes_of(struct buffer *text, const struct record *record)
{
    put_format(text, ".\n. ... raw event: size %u bytes\n", record->size);
    for (size_t start = 0; start < record->size; start += BYTES_IN_LINE) {
        const u8 *line = record->data + start;
        ptrdiff_t count = MIN(record->size - (ptrdiff_t)start, BYTES_IN_LINE);
        put_format(text, ".  %04zx: ", start);
        for (ptrdiff_t i = 0; i < count; i++) {
            put_char(text, ' ');
            put_hex(text, line[i], 2, '0');
        }
        put_repeated(text, ' ', 3 * (BYTES_IN_LINE - count) + 2);
        for (ptrdiff_t i = 0; i < count; i++)
            put_char(text, (char)(line[i] >= ' ' && line[i] <= '~' ? line[i] : '.'));
        put_repeated(text, ' ', BYTES_IN_LINE - count);
        put_char(text, '\n');
    }
    put_char(text, '\n');
}

void put_registers(struct buffer *text, const struct arch *arch, struct registers registers,
                   bool as_lines)
{
    const char *const *name = arch ? arch->perf_register_names : NULL;
    for (u64 mask = registers.mask, bit = 0; mask && registers.values.left; mask >>= 1, bit++) {
        const char *other =
            arch && arch->has_vector_granule && bit == VECTOR_GRANULE ? "vg" : "unknown";
        if (mask & 1)
            put_format(text, as_lines ? ".... %-5s 0x%016" PRIx64 "\n" : "%5s:0x%" PRIx64 " ",
                       name && *name ? *name : other, get_u64(&registers.values));
        if (name && *name)
            name++;
    }
}

static void put_register_set(struct buffer *text, const struct stream *stream, const char *kind,
                             struct registers registers)
{
    if (!registers.abi)
        return;
    put_format(text, "... %s regs: mask 0x%" PRIx64 " ABI %s\n", kind, registers.mask,
               registers.abi == PERF_SAMPLE_REGS_ABI_32 ? "32-bit" : "64-bit");
    put_registers(text, stream->archs[0], registers, true);
}

static const char *context_name(u64 entry)
{
    return entry == (u64)PERF_CONTEXT_KERNEL ? " (PERF_CONTEXT_KERNEL)"
           : entry == (u64)PERF_CONTEXT_USER ? " (PERF_CONTEXT_USER)"
           : entry == (u64)PERF_CONTEXT_HV   ? " (PERF_CONTEXT_HV)"
                                             : "";
}

static void put_chain(struct buffer *text, struct bytes chain)
{
    put_format(text, "... FP chain: nr:%zu\n", chain.left / sizeof(u64));
    for (size_t i = 0; chain.left; i++) {
        u64 entry = get_u64(&chain);
        put_format(text, "..... %2zu: %016" PRIx64 "%s\n", i, entry, context_name(entry));
    }
}

static void put_branch_stack(struct buffer *text, struct bytes branches)
{
    put_format(text, "... branch stack: nr:%zu\n",
               branches.left / sizeof(struct perf_branch_entry));
    struct branch branch;
    for (size_t i = 0; get_branch(&branches, &branch); i++)
        put_format(text, "..... %2zu: %016" PRIx64 " -> %016" PRIx64 " %u cycles %c%c%c%c\n", i,
                   branch.from, branch.to, branch.cycles, branch.mispredicted ? 'M' : ' ',
                   branch.predicted ? 'P' : ' ', branch.aborted ? 'A' : ' ',
                   branch.in_transaction ? 'T' : ' ');
}

static void put_sample_fields(struct buffer *text, const struct stream *stream,
                              const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    u64 type = sample->event->attr.sample_type;
    put_format(text, "(IP, 0x%x): %d/%d: %#" PRIx64 " period: %" PRIu64 " addr: %#" PRIx64 "\n",
               moment->record.misc, sample->pid, sample->tid, (u64)sample->ip, sample->period,
               (u64)sample->address);
    if (type & PERF_SAMPLE_CALLCHAIN)
        put_chain(text, sample->chain);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        put_branch_stack(text, sample->branches);
    put_register_set(text, stream, "user", sample->user);
    put_register_set(text, stream, "intr", sample->interrupt);
    if (type & PERF_SAMPLE_STACK_USER)
        put_format(text, "... ustack: size %zu\n", sample->stack.left);
    if (type & PERF_SAMPLE_WEIGHT_TYPE)
        put_format(text,
                   type & PERF_SAMPLE_WEIGHT_STRUCT ? "... weight: %" PRIu64 ",0x%x,0x%x\n"
                                                    : "... weight: %" PRIu64 "\n",
                   sample->weight, sample->instruction_latency, sample->retire_latency);
    if (type & PERF_SAMPLE_DATA_SRC)
        put_format(text, " . data_src: 0x%" PRIx64 "\n", sample->data_source);
    if (type & PERF_SAMPLE_PHYS_ADDR)
        put_format(text, " .. phys_addr: 0x%" PRIx64 "\n", sample->physical_address);
    struct count count;
    for (size_t i = 0; sample_count(sample, i, &count); i++)
        put_format(text, "%s..... id %016" PRIx64 ", value %016" PRIx64 "\n",
                   i ? "" : "... sample_read:\n", count.id, count.value);
    const struct image *image = stream->frames.list.items[moment->frame].image;
    put_text(text, " ... thread: ");
    put_printable(text, moment->thread->comm);
    put_format(text, ":%d\n ...... dso: ", sample->tid);
    put_printable(text, image->key.kind == IMAGE_UNKNOWN ? "<not found>" : image->key.path);
}

// A record that was unpacked, or came through a pipe, has no place in a file.
static size_t offset_of(const struct input *input, const struct record *record)
{
    size_t offset = (uintptr_t)record->data - (uintptr_t)input->mapping;
    return input->mapping && offset < input->size ? offset : 0;
}

void put_dumped_record(struct buffer *text, struct recording *recording,
                       const struct moment *moment)
{
    const struct record *record = &moment->record;
    const struct header *header = recording->stream.header;
    size_t offset = offset_of(&recording->reader.input, record);
    put_format(text, "\n%#zx@", offset);
    put_printable(text, recording->reader.input.name);
    put_format(text, " [%#x]: event: %u\n", record->size, record->type);
    put_bytes_of(text, record);
    u64 type = header_sample_types(header);
    if (type & PERF_SAMPLE_CPU)
        put_format(text, "%u ", moment->thread ? moment->sample.cpu : 0);
    if (type & PERF_SAMPLE_TIME)
        put_format(text, "%" PRIu64 " ", moment->thread ? moment->sample.time : 0);
    put_format(text, "%#zx [%#x]: PERF_RECORD_%s", offset, record->size,
               record_type_name(record->type));
    if (record->type == PERF_RECORD_SAMPLE)
        put_sample_fields(text, &recording->stream, moment);
    else
        put_record_fields(text, header, record);
    put_char(text, '\n');
}

struct dump_sink {
    struct sink sink;
    struct output *out;
    struct recording *recording;
};

static struct error *dump_each(struct sink *sink, const struct moment *moments, size_t count)
{
    struct dump_sink *dump = container_of(sink, struct dump_sink, sink);
    for (size_t i = 0; i < count; i++)
        put_dumped_record(&dump->out->text, dump->recording, &moments[i]);
    output_drain(dump->out);
    if (dump->out->failure)
        sink->wish = SINK_LEAVES;
    return NULL;
}

struct error *print_dump(struct output *out, struct recording *recording,
                         const struct filter *filter)
{
    struct dump_sink dump = {
        {.records = dump_each, .takes = TAKES_OTHER_RECORDS | TAKES_ROUNDS}, out, recording};
    return stream_run(&recording->stream, filter, &dump.sink);
}
