#include "runtimes/hotspot/layout.h"

#include <stdio.h>

enum {
    ENTRIES_MAX = 8192, // in a table; they have about 900
    TEXT_MAX = 96,
};

// A key, and one of the names that it has had. If none of a key's rows has versions, all need it.
static const struct row {
    u8 key, width;
    const char *type, *field; // no field for the type's size
    u8 since, until;          // the versions that must have this key
} rows[] = {
    {HS_THE_MAJOR_VERSION, 4, "Abstract_VM_Version", "_vm_major_version"},
    {HS_THE_RELEASE, 8, "Abstract_VM_Version", "_s_vm_release"},
    {HS_THE_INTERPRETER, 8, "AbstractInterpreter", "_code"},
    {HS_THE_CALL_STUB_RETURN, 8, "StubRoutines", "_call_stub_return_address"},
    {HS_THE_CODE_HEAPS, 8, "CodeCache", "_heaps"},
    {HS_THE_CODE_LOW, 8, "CodeCache", "_low_bound"},
    {HS_THE_CODE_HIGH, 8, "CodeCache", "_high_bound"},
    {HS_THE_COUNTERS_START, 8, "PerfMemory", "_start"},
    {HS_THE_COUNTERS_TOP, 8, "PerfMemory", "_top"},

    {HS_ARRAY_LENGTH, 4, "GenericGrowableArray", "_len"},
    {HS_ARRAY_LENGTH, 4, "GrowableArrayBase", "_len"},
    {HS_ARRAY_DATA, 8, "GrowableArray<int>", "_data"},
    {HS_HEAP_MEMORY, 8, "CodeHeap", "_memory"},
    {HS_HEAP_SEGMENT_MAP, 8, "CodeHeap", "_segmap"},
    {HS_HEAP_SEGMENT_SHIFT, 4, "CodeHeap", "_log2_segment_size"},
    {HS_SPACE_LOW, 8, "VirtualSpace", "_low"},
    {HS_SPACE_LIMIT, 8, "VirtualSpace", "_high_boundary"},
    {HS_BLOCK_USED, 1, "HeapBlock::Header", "_used"},
    {HS_BLOCK_BYTES, 8, "HeapBlock"},

    {HS_BLOB_NAME, 8, "CodeBlob", "_name"},
    {HS_BLOB_SIZE, 4, "CodeBlob", "_size"},
    {HS_BLOB_FRAME_WORDS, 4, "CodeBlob", "_frame_size"},
    {HS_BLOB_FRAME_COMPLETE, 4, "CodeBlob", "_frame_complete_offset"},
    {HS_BLOB_CODE_BEGIN, 8, "CodeBlob", "_code_begin", 11, 22},
    {HS_BLOB_CODE_OFFSET, 4, "CodeBlob", "_code_offset", 23, 25},
    {HS_BLOB_DATA_OFFSET, 4, "CodeBlob", "_data_offset"},
    {HS_BLOB_MUTABLE_DATA, 8, "CodeBlob", "_mutable_data", 25, 25},
    {HS_BLOB_RELOCATION_SIZE, 4, "CodeBlob", "_relocation_size", 25, 25},

    {HS_NMETHOD_BYTES, 8, "nmethod"},
    {HS_NMETHOD_METHOD, 8, "CompiledMethod", "_method"},
    {HS_NMETHOD_METHOD, 8, "nmethod", "_method"},
    {HS_NMETHOD_COMPILE_ID, 4, "nmethod", "_compile_id"},
    {HS_NMETHOD_STUB_OFFSET, 4, "nmethod", "_stub_offset"},
    {HS_NMETHOD_ORIGINAL_PC, 4, "nmethod", "_orig_pc_offset"},
    {HS_NMETHOD_PCS_OFFSET, 4, "nmethod", "_scopes_pcs_offset"},
    {HS_NMETHOD_METADATA_OFFSET, 4, "nmethod", "_metadata_offset", 11, 24},
    {HS_NMETHOD_DEPENDENCIES_OFFSET, 4, "nmethod", "_dependencies_offset", 11, 22},
    {HS_NMETHOD_SCOPES_BEGIN, 8, "CompiledMethod", "_scopes_data_begin", 11, 22},
    {HS_NMETHOD_SCOPES_OFFSET, 4, "nmethod", "_scopes_data_offset", 23, 25},
    {HS_NMETHOD_IMMUTABLE_DATA, 8, "nmethod", "_immutable_data", 23, 25},
    {HS_NMETHOD_DEOPT_BEGIN, 8, "CompiledMethod", "_deopt_handler_begin", 11, 22},
    {HS_NMETHOD_DEOPT_MH_BEGIN, 8, "CompiledMethod", "_deopt_mh_handler_begin", 11, 22},
    {HS_NMETHOD_DEOPT_OFFSET, 4, "nmethod", "_deopt_handler_offset", 23, 25},
    {HS_NMETHOD_DEOPT_MH_OFFSET, 4, "nmethod", "_deopt_mh_handler_offset", 23, 25},
    {HS_PC_BYTES, 8, "PcDesc"},
    {HS_PC_OFFSET, 4, "PcDesc", "_pc_offset"},
    {HS_PC_SCOPE, 4, "PcDesc", "_scope_decode_offset"},

    {HS_METHOD_CONST, 8, "Method", "_constMethod"},
    {HS_CONST_BYTES, 8, "ConstMethod"},
    {HS_CONST_POOL, 8, "ConstMethod", "_constants"},
    {HS_CONST_WORDS, 4, "ConstMethod", "_constMethod_size"},
    {HS_CONST_FLAGS, 2, "ConstMethod", "_flags"},
    {HS_CONST_FLAGS, 4, "ConstMethod", "_flags._flags"},
    {HS_CONST_CODE_SIZE, 2, "ConstMethod", "_code_size"},
    {HS_CONST_NAME, 2, "ConstMethod", "_name_index"},
    {HS_POOL_BYTES, 8, "ConstantPool"},
    {HS_POOL_HOLDER, 8, "ConstantPool", "_pool_holder"},
    {HS_POOL_LENGTH, 4, "ConstantPool", "_length"},
    {HS_POOL_SOURCE_FILE, 2, "ConstantPool", "_source_file_name_index", 17, 25},
    {HS_CLASS_SOURCE_FILE, 2, "InstanceKlass", "_source_file_name_index", 11, 11},
    {HS_CLASS_NAME, 8, "Klass", "_name"},
    {HS_SYMBOL_LENGTH, 2, "Symbol", "_length"},
    {HS_SYMBOL_BODY, 1, "Symbol", "_body"},

    {HS_QUEUE_BUFFER, 8, "StubQueue", "_stub_buffer"},
    {HS_QUEUE_END, 4, "StubQueue", "_queue_end"},
    {HS_CODELET_SIZE, 4, "InterpreterCodelet", "_size"},
    {HS_CODELET_DESCRIPTION, 8, "InterpreterCodelet", "_description"},

    {HS_COUNTERS_FIRST, 4, "PerfDataPrologue", "entry_offset"},
    {HS_COUNTER_LENGTH, 4, "PerfDataEntry", "entry_length"},
    {HS_COUNTER_NAME, 4, "PerfDataEntry", "name_offset"},
    {HS_COUNTER_DATA, 4, "PerfDataEntry", "data_offset"},
};

struct vm_tables {
    struct hotspot_layout *layout;
    struct remote_memory *memory;
    hotspot_symbol_finder *find;
    void *context;
};

// The value of gHotSpotVM`table``part`.
static u64 exported(const struct vm_tables *tables, const char *table, const char *part)
{
    char name[TEXT_MAX];
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, part);
    return remote_u64(tables->memory, tables->find(tables->context, name));
}

// The string that a word points to; "" if there is none, or it is longer than any that we seek.
static void read_text(struct remote_memory *memory, u64 pointer, char text[TEXT_MAX])
{
    if (!remote_cstring(memory, remote_u64(memory, pointer), text, TEXT_MAX))
        *text = '\0';
}

static bool is_sought(const char *type)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (streq(rows[i].type, type))
            return true;
    return false;
}

static const struct row *find_row(const char *type, const char *field)
{
    for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++)
        if (streq(row->type, type) && streq(row->field ?: "", field))
            return row;
    return NULL;
}

static void read_fields(const struct vm_tables *tables)
{
    struct remote_memory *memory = tables->memory;
    u64 entry = exported(tables, "Struct", "s"),
        stride = exported(tables, "Struct", "EntryArrayStride"),
        type_at = exported(tables, "Struct", "EntryTypeNameOffset"),
        field_at = exported(tables, "Struct", "EntryFieldNameOffset"),
        declared_at = exported(tables, "Struct", "EntryTypeStringOffset"),
        is_static_at = exported(tables, "Struct", "EntryIsStaticOffset"),
        offset_at = exported(tables, "Struct", "EntryOffsetOffset"),
        address_at = exported(tables, "Struct", "EntryAddressOffset");
    for (int i = 0; stride && i < ENTRIES_MAX && remote_u64(memory, entry + type_at);
         i++, entry += stride) {
        char type[TEXT_MAX], field[TEXT_MAX], declared[TEXT_MAX];
        read_text(memory, entry + type_at, type);
        if (!is_sought(type))
            continue;
        read_text(memory, entry + field_at, field);
        const struct row *row = *field ? find_row(type, field) : NULL;
        if (!row)
            continue;
        bool is_static = remote_u32(memory, entry + is_static_at);
        tables->layout->of[row->key] =
            remote_u64(memory, entry + (is_static ? address_at : offset_at));
        // Newer versions have narrowed some offsets.
        read_text(memory, entry + declared_at, declared);
        bool is_short = streq(declared, "u2") || ends_with(declared, "int16_t");
        tables->layout->width[row->key] = is_short ? sizeof(u16) : row->width;
    }
}

static void read_sizes(const struct vm_tables *tables)
{
    struct remote_memory *memory = tables->memory;
    u64 entry = exported(tables, "Type", "s"),
        stride = exported(tables, "Type", "EntryArrayStride"),
        type_at = exported(tables, "Type", "EntryTypeNameOffset"),
        size_at = exported(tables, "Type", "EntrySizeOffset");
    for (int i = 0; stride && i < ENTRIES_MAX && remote_u64(memory, entry + type_at);
         i++, entry += stride) {
        char type[TEXT_MAX];
        read_text(memory, entry + type_at, type);
        const struct row *row = find_row(type, "");
        u64 size = row ? remote_u64(memory, entry + size_at) : 0;
        if (size && size <= HOTSPOT_STRUCT_MAX) {
            tables->layout->of[row->key] = size;
            tables->layout->width[row->key] = row->width;
        }
    }
}

void hotspot_layout_read(struct hotspot_layout *layout, struct remote_memory *memory,
                         hotspot_symbol_finder *find, void *context)
{
    const struct vm_tables tables = {layout, memory, find, context};
    read_fields(&tables);
    read_sizes(&tables);
    layout->major = hotspot_fetch(layout, memory, 0, HS_THE_MAJOR_VERSION);
}

bool hotspot_layout_is_complete(const struct hotspot_layout *layout)
{
    u32 major = layout->major;
    for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++)
        if (!hotspot_has(layout, row->key) &&
            (!row->since || (major >= row->since && major <= row->until)))
            return false;
    return major >= HOTSPOT_OLDEST && major <= HOTSPOT_NEWEST;
}

u64 hotspot_field(const struct hotspot_layout *layout, struct bytes copy, enum hotspot_key key)
{
    u64 value = 0; // both of our machines are little-endian
    struct bytes field = bytes_range(copy, layout->of[key], layout->width[key]);
    if (field.left)
        memcpy(&value, field.at, field.left);
    return value;
}

u64 hotspot_fetch(const struct hotspot_layout *layout, struct remote_memory *memory, u64 address,
                  enum hotspot_key key)
{
    u64 value = 0;
    if (hotspot_has(layout, key))
        remote_read(memory, address + layout->of[key], &value, layout->width[key]);
    return value;
}
