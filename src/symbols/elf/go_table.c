// The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime.
#include "symbols/elf/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

// The words that follow the table's first eight bytes.
enum {
    HEADER_FUNCTION_COUNT,
    HEADER_NAMES = 3,
    HEADER_UNITS,
    HEADER_FILES,
    HEADER_VALUES,
    HEADER_FUNCTIONS,
    HEADER_WORD_COUNT
};

// Words of the runtime's description of the module, which starts with the table's address.
enum {
    MODULE_NAMES = 1,
    MODULE_CODE_END = 21,
    MODULE_TEXT,
    MODULE_FUNCTION_DATA_1_18 = 38,
    MODULE_FUNCTION_DATA_1_20 = 40,
};

enum {
    VALUES_INLINED_CALL = 2, // among a function's further lists of values
    DATA_INLINED_CALLS = 3,  // among its data
    INLINING_DEPTH_MAX = 1000,
    CANDIDATES_MAX = 64, // of places that look like a table, or like a pointer to it
};

struct go_table {
    const struct binary *binary;
    bool since_1_20;
    u8 word_size, instruction_size;
    u64 function_count;
    u64 text, function_data; // link addresses
    struct bytes names, units, files, values;
    struct bytes functions; // a start and the place of a description for each, and then an end
};

static struct bytes from(struct bytes bytes, u64 offset)
{
    get_bytes(&bytes, offset);
    return bytes;
}

static u32 u32_at(struct bytes bytes, u64 index)
{
    get_array(&bytes, index, sizeof(u32));
    u32 value = get_u32(&bytes);
    return bytes.overrun ? UINT32_MAX : value;
}

static const char *string_at(struct bytes strings, u32 offset)
{
    get_bytes(&strings, offset);
    return get_cstring(&strings);
}

static u64 get_word(const struct go_table *table, struct bytes *bytes)
{
    return table->word_size == sizeof(u64) ? get_u64(bytes) : get_u32(bytes);
}

static u32 function_start(const struct go_table *table, u64 index)
{
    return u32_at(table->functions, 2 * index);
}

// ---- Finding the table

static Elf_Data *relocations_of(const struct binary *binary)
{
    return elf_getdata(
        binary_section(binary, ".rela.dyn", NULL) ?: binary_section(binary, ".rela", NULL), NULL);
}

// In a position-independent file, some linkers leave a pointer to its relocation alone.
static u64 pointer_at(const struct go_table *table, u64 module, unsigned word)
{
    u64 address = module + (u64)word * table->word_size;
    struct bytes stored = binary_bytes_at(table->binary, address);
    u64 value = get_word(table, &stored);
    Elf_Data *relocations = value ? NULL : relocations_of(table->binary);
    GElf_Rela entry;
    for (int i = 0; relocations && gelf_getrela(relocations, i, &entry); i++)
        if (entry.r_offset == address)
            return entry.r_addend;
    return value;
}

// Only the module says where the code starts. Its end must agree with the table's.
static bool read_module(struct go_table *table, u64 module, u64 names)
{
    if (pointer_at(table, module, MODULE_NAMES) != names)
        return false;
    table->text = pointer_at(table, module, MODULE_TEXT);
    table->function_data = pointer_at(
        table, module, table->since_1_20 ? MODULE_FUNCTION_DATA_1_20 : MODULE_FUNCTION_DATA_1_18);
    return pointer_at(table, module, MODULE_CODE_END) ==
           table->text + function_start(table, table->function_count);
}

static struct bytes segment_bytes(const struct binary *binary, const struct segment *segment)
{
    return bytes_range(binary_contents(binary), segment->offset, segment->size);
}

static bool find_module(struct go_table *table, u64 header, u64 names)
{
    const struct binary *binary = table->binary;
    size_t tries = 0;
    Elf_Data *relocations = relocations_of(binary);
    GElf_Rela entry;
    for (int i = 0; relocations && tries < CANDIDATES_MAX && gelf_getrela(relocations, i, &entry);
         i++)
        if ((u64)entry.r_addend == header && ++tries && read_module(table, entry.r_offset, names))
            return true;
    // It is writable data, which comes last.
    for (size_t i = binary->segments.count; i-- > 0;) {
        const struct segment *segment = &binary->segments.items[i];
        struct bytes rest = from(segment_bytes(binary, segment), -segment->offset % sizeof(u64));
        while (rest.left && tries < CANDIDATES_MAX) {
            u64 address = segment->link_address + segment->size - rest.left;
            if (get_word(table, &rest) == header && ++tries && read_module(table, address, names))
                return true;
        }
    }
    return false;
}

static bool read_header(struct go_table *table, u64 address, size_t *tries)
{
    struct bytes all = binary_bytes_at(table->binary, address), head = all;
    u32 magic = get_u32(&head);
    u16 padding = get_u16(&head);
    table->instruction_size = get_u8(&head);
    table->word_size = get_u8(&head);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding || !table->instruction_size ||
        (table->word_size != sizeof(u32) && table->word_size != sizeof(u64)))
        return false;
    u64 words[HEADER_WORD_COUNT];
    for (size_t i = 0; i < HEADER_WORD_COUNT; i++)
        words[i] = get_word(table, &head);
    table->since_1_20 = magic == MAGIC_1_20;
    table->function_count = words[HEADER_FUNCTION_COUNT];
    table->names = from(all, words[HEADER_NAMES]);
    table->units = from(all, words[HEADER_UNITS]);
    table->files = from(all, words[HEADER_FILES]);
    table->values = from(all, words[HEADER_VALUES]);
    table->functions = from(all, words[HEADER_FUNCTIONS]);
    return table->function_count < table->functions.left / (2 * sizeof(u32)) && ++*tries &&
           find_module(table, address, address + words[HEADER_NAMES]);
}

// A C linker may merge the table into another section.
static bool find_header(struct go_table *table)
{
    const struct binary *binary = table->binary;
    size_t tries = 0;
    GElf_Shdr header;
    if (binary_section(binary, ".gopclntab", &header) ||
        binary_section(binary, ".data.rel.ro.gopclntab", &header))
        return read_header(table, header.sh_addr, &tries);
    if (!binary_section(binary, ".go.buildinfo", NULL) ||
        !binary_section(binary, ".data.rel.ro", &header))
        return false;
    struct bytes rest = binary_section_bytes(binary, ".data.rel.ro");
    for (u64 address = header.sh_addr; rest.left && tries < CANDIDATES_MAX; address += sizeof(u32))
        if ((get_u32(&rest) | 1) == MAGIC_1_20 && read_header(table, address, &tries))
            return true;
    return false;
}

const struct go_table *binary_go_table(struct binary *binary)
{
    struct go_table table = {binary};
    if (!binary->sought_go_table && find_header(&table))
        binary->go_table = *vec_push(&binary->buffers, xmemdup(&table, sizeof table));
    binary->sought_go_table = true;
    return binary->go_table;
}

// ---- Functions

struct go_function {
    u64 start, end;
    const char *name;
    u32 frame_sizes, files, lines; // lists of values
    u32 unit, start_line;
    struct bytes further_values, data;
};

static bool read_function(const struct go_table *table, u64 index, struct go_function *function)
{
    struct bytes bytes = from(table->functions, u32_at(table->functions, 2 * index + 1));
    function->start = table->text + get_u32(&bytes);
    function->end = table->text + function_start(table, index + 1);
    function->name = string_at(table->names, get_u32(&bytes));
    get_bytes(&bytes, 2 * sizeof(u32)); // its arguments, and its call of deferreturn
    function->frame_sizes = get_u32(&bytes);
    function->files = get_u32(&bytes);
    function->lines = get_u32(&bytes);
    u64 further_count = get_u32(&bytes);
    function->unit = get_u32(&bytes);
    function->start_line = table->since_1_20 ? get_u32(&bytes) : 0;
    get_bytes(&bytes, 3); // its role, its flags and padding
    u64 data_count = get_u8(&bytes);
    function->further_values = get_slice(&bytes, further_count * sizeof(u32));
    function->data = get_slice(&bytes, data_count * sizeof(u32));
    return !bytes.overrun && function->start <= function->end;
}

static bool find_function(const struct go_table *table, u64 address, struct go_function *function)
{
    u64 low = 0, high = table->function_count;
    while (low < high) {
        u64 middle = (low + high) / 2;
        if (table->text + function_start(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && read_function(table, low - 1, function) && address < function->end;
}

void go_table_add_functions(const struct go_table *table, struct symtab *functions)
{
    struct go_function function;
    for (u64 i = 0; i < table->function_count && read_function(table, i, &function); i++)
        if (*function.name)
            symtab_add(functions, &(struct symbol){function.start, function.end - function.start,
                                                   function.name, RANK_SIZED});
}

// A list is of pairs: a change of the value, and for how many instructions that holds. The value
// is -1 where there is none.
static i32 value_at(const struct go_table *table, const struct go_function *function, u32 list,
                    u64 address)
{
    struct bytes pairs = from(table->values, list ?: UINT64_MAX);
    u32 value = UINT32_MAX;
    for (u64 at = function->start; at <= address;) {
        u32 change = get_varint(&pairs);
        u64 length = get_varint(&pairs) * table->instruction_size;
        if (pairs.overrun || (!change && (at != function->start || !length)))
            return -1;
        value += -(change & 1) ^ (change >> 1);
        at += length;
    }
    return (i32)value;
}

i32 go_table_frame_size(const struct go_table *table, link_addr link_address)
{
    struct go_function function;
    return find_function(table, link_address, &function)
               ? value_at(table, &function, function.frame_sizes, link_address)
               : -1;
}

// ---- Sources

static struct source line_at(const struct go_table *table, const struct go_function *function,
                             u64 address)
{
    i32 file = value_at(table, function, function->files, address);
    i32 line = value_at(table, function, function->lines, address);
    if (file < 0 || line < 0)
        return (struct source){0};
    const char *path = string_at(table->files, u32_at(table->units, (u64)function->unit + file));
    return *path ? (struct source){NULL, path, line} : (struct source){0};
}

// The name of the call that was inlined at `*address`, or NULL. That becomes the address of an
// instruction which stands for the call itself, and `*start_line` that of the inlined function.
static const char *leave_call(const struct go_table *table, const struct go_function *function,
                              u64 *address, u32 *start_line)
{
    u32 calls = u32_at(function->data, DATA_INLINED_CALLS);
    i32 index =
        value_at(table, function, u32_at(function->further_values, VALUES_INLINED_CALL), *address);
    if (calls == UINT32_MAX || index < 0)
        return NULL;
    struct bytes call = binary_bytes_at(table->binary, table->function_data + calls);
    get_array(&call, index, (table->since_1_20 ? 4 : 5) * sizeof(u32));
    get_array(&call, table->since_1_20 ? 1 : 3, sizeof(u32));
    const char *name = string_at(table->names, get_u32(&call));
    *address = function->start + get_u32(&call);
    *start_line = table->since_1_20 ? get_u32(&call) : 0;
    return !call.overrun && *name && *address < function->end ? name : NULL;
}

bool go_table_find_sources(const struct go_table *table, link_addr link_address, bool with_lines,
                           source_vec *steps)
{
    struct go_function function;
    if (!find_function(table, link_address, &function) || !function.lines)
        return false;
    for (size_t depth = 0;; depth++) {
        struct source step =
            with_lines ? line_at(table, &function, link_address) : (struct source){0};
        if (depth < INLINING_DEPTH_MAX)
            step.function = leave_call(table, &function, &link_address, &step.start_line);
        if (!step.function)
            step.start_line = function.start_line;
        if (!vec_push(steps, step)->function)
            return true;
    }
}
