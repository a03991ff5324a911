#include "views/text/cache_lines.h"

#include "analysis/columns.h"
#include "host/cpus.h"
#include "perfdata/features.h"
#include "views/escape.h"

#include <math.h>

#define RULE "=================================================\n"
#define LINE_RULE "  ----------------------------------------------------------------------\n"

// ---- Totals

struct labelled_total {
    const char *label, *key;
    u64 count;
    bool is_share; // of the loads that missed the last cache; only the text has it
};

static void print_totals(struct sheet *sheet, const char *title, const char *key,
                         const struct labelled_total *totals, u64 misses)
{
    sheet_text(sheet, RULE "%-49s\n" RULE, title);
    sheet_begin(sheet, key, '{');
    for (; totals->label; totals++)
        if (totals->is_share)
            sheet_text(sheet, "  %-34s: %10.1f%%\n", totals->label, percent(totals->count, misses));
        else if (sheet->is_json)
            json_u64(&sheet->json, totals->key, totals->count);
        else
            sheet_text(sheet, "  %-34s: %10" PRIu64 "\n", totals->label, totals->count);
    sheet_end(sheet, '}');
}

static u64 llc_misses(const struct access_counts *counts)
{
    return counts->local_ram + counts->remote_ram + counts->remote_hit + counts->remote_hitm;
}

static void print_all_totals(struct sheet *sheet, const struct access_counts *all)
{
    const struct labelled_total totals[] = {
        {"Total records", "records", all->records},
        {"Locked Load/Store Operations", "locked", all->locked},
        {"Load Operations", "loads", all->loads},
        {"Loads - uncacheable", "uncacheable_loads", all->uncached_loads},
        {"Loads - IO", "io_loads", all->io_loads},
        {"Loads - Miss", "missed_loads", all->missed_loads},
        {"Loads - no mapping", "loads_without_address", all->loads_without_address},
        {"Load Fill Buffer Hit", "fill_buffer", all->fill_buffer},
        {"Load L1D hit", "l1", all->l1},
        {"Load L2D hit", "l2", all->l2},
        {"Load LLC hit", "llc", all->llc + all->local_hitm},
        {"Load Local HITM", "local_hitm", all->local_hitm},
        {"Load Remote HITM", "remote_hitm", all->remote_hitm},
        {"Load Remote HIT", "remote_hit", all->remote_hit},
        {"Load Local DRAM", "local_dram", all->local_ram},
        {"Load Remote DRAM", "remote_dram", all->remote_ram},
        {"Load MESI State Exclusive", "exclusive", all->exclusive},
        {"Load MESI State Shared", "shared", all->shared},
        {"Load LLC Misses", "llc_misses", llc_misses(all)},
        {"Load access blocked by data", "blocked_by_data", all->blocked_by_data},
        {"Load access blocked by address", "blocked_by_address", all->blocked_by_address},
        {"Load HIT Local Peer", "local_peer", all->local_peer},
        {"Load HIT Remote Peer", "remote_peer", all->remote_peer},
        {"LLC Misses to Local DRAM", NULL, all->local_ram, true},
        {"LLC Misses to Remote DRAM", NULL, all->remote_ram, true},
        {"LLC Misses to Remote cache (HIT)", NULL, all->remote_hit, true},
        {"LLC Misses to Remote cache (HITM)", NULL, all->remote_hitm, true},
        {"Store Operations", "stores", all->stores},
        {"Store - uncacheable", "uncacheable_stores", all->uncached_stores},
        {"Store - no mapping", "stores_without_address", all->stores_without_address},
        {"Store L1D Hit", "store_hit", all->store_hit},
        {"Store L1D Miss", "store_miss", all->store_miss},
        {"Store No available memory level", "store_unknown", all->store_unknown},
        {"No Page Map Rejects", "unmapped", all->unmapped},
        {"Unable to parse data source", "unparsed", all->unparsed},
        {0},
    };
    print_totals(sheet, "            Trace Event Information", "totals", totals, llc_misses(all));
}

static void print_shared_totals(struct sheet *sheet, const struct cache_lines *lines)
{
    const struct access_counts *on = &lines->on_shared;
    const struct labelled_total totals[] = {
        {"Total Shared Cache Lines", "lines", lines->shared_count},
        {"Load HITs on shared lines", "loads", on->loads},
        {"Fill Buffer Hits on shared lines", "fill_buffer", on->fill_buffer},
        {"L1D hits on shared lines", "l1", on->l1},
        {"L2D hits on shared lines", "l2", on->l2},
        {"LLC hits on shared lines", "llc", on->llc + on->local_hitm},
        {"Load hits on peer cache or nodes", "peer", on->peer},
        {"Locked Access on shared lines", "locked", on->locked},
        {"Blocked Access on shared lines", "blocked", on->blocked_by_data + on->blocked_by_address},
        {"Store HITs on shared lines", "stores", on->stores},
        {"Store L1D hits on shared lines", "store_hit", on->store_hit},
        {"Store No available memory level", "store_unknown", on->store_unknown},
        {"Total Merged records", "merged", on->stores + on->hitm},
        {0},
    };
    sheet_text(sheet, "\n");
    print_totals(sheet, "    Global Shared Cache Line Event Information", "shared", totals, 0);
}

static void print_details(struct sheet *sheet, const struct cache_lines *lines,
                          const struct header *header, const struct cache_line_style *style)
{
    sheet_text(sheet, "\n" RULE "%-49s\n" RULE, "                 c2c details");
    vec_each (event, &header->events) {
        autobuffer struct buffer name = {0};
        put_printable(&name, (*event)->name);
        sheet_text(sheet, "  %-34s: %s\n", (*event)->index ? "" : "Events", buffer_string(&name));
    }
    sheet_text(sheet, "  %-34s: %s\n  %-34s: offset,%s\n", "Cachelines sort on",
               ranks_by_peers(lines)                                            ? "Peer Snoop"
               : lines->ranked_by == offsetof(struct access_counts, hitm)       ? "Total HITMs"
               : lines->ranked_by == offsetof(struct access_counts, local_hitm) ? "Local HITMs"
                                                                                : "Remote HITMs",
               "Cacheline data grouping", style->coalescing);
}

// ---- Lines, and those who use them

// The contended loads are HITMs or peers' hits, whichever the lines are ranked by.
struct line_row_view {
    u64 index;
    const char *address, *node;
    u64 physical, contended, local, remote, records, loads;
    double share;
    struct access_counts counts;
};

struct user_row_view {
    double remote, local, store_hit, store_miss, store_unknown;
    const char *offset, *node, *ip, *symbol, *binary, *source, *thread, *cpu_nodes;
    i32 pid, tid;
    u64 physical, remote_cycles, local_cycles, load_cycles, records, cpus;
};

#define PUT_SHARE(view, field)                                         \
    static void put_##field(struct buffer *out, const void *row)       \
    {                                                                  \
        put_format(out, "%6.2f%%", ((const struct view *)row)->field); \
    }
PUT_SHARE(line_row_view, share)
PUT_SHARE(user_row_view, remote)
PUT_SHARE(user_row_view, local)
PUT_SHARE(user_row_view, store_hit)
PUT_SHARE(user_row_view, store_miss)
PUT_SHARE(user_row_view, store_unknown)

#define GAP .before = "  "
#define ROW struct line_row_view
static const struct table_column line_columns[] = {
    {CELL(COUNT, index), NULL, "Index", 7},
    {CELL(TEXT, address), "address", "Address", 18, GAP},
    {CELL(TEXT, node), "node", "Node", 4, GAP},
    {CELL(COUNT, physical), "physical_changes", "PA cnt", 6, GAP},
    {CELL(SHARE, share), "share", "Hitm", 7, GAP, .put = put_share},
    {CELL(COUNT, contended), "contended", "Total", 7, GAP},
    {CELL(COUNT, local), "local", "LclHitm", 7, GAP},
    {CELL(COUNT, remote), "remote", "RmtHitm", 7, GAP},
    {CELL(COUNT, records), "records", "records", 7, GAP},
    {CELL(COUNT, loads), "loads", "Loads", 7, GAP},
    {CELL(COUNT, counts.stores), "stores", "Stores", 7, GAP},
    {CELL(COUNT, counts.store_hit), "store_hit", "L1Hit", 7, GAP},
    {CELL(COUNT, counts.store_miss), "store_miss", "L1Miss", 7, GAP},
    {CELL(COUNT, counts.store_unknown), "store_unknown", "N/A", 7, GAP},
    {CELL(COUNT, counts.fill_buffer), "fill_buffer", "FB", 7, GAP},
    {CELL(COUNT, counts.l1), "l1", "L1", 7, GAP},
    {CELL(COUNT, counts.l2), "l2", "L2", 7, GAP},
    {CELL(COUNT, counts.llc), "llc", "LclHit", 8, GAP},
    {CELL(COUNT, counts.local_hitm), "local_hitm", "LclHitm", 7, GAP},
    {CELL(COUNT, counts.remote_hit), "remote_hit", "RmtHit", 8, GAP},
    {CELL(COUNT, counts.remote_hitm), "remote_hitm", "RmtHitm", 7, GAP},
    {CELL(COUNT, counts.local_ram), "local_dram", "Lcl", 8, GAP},
    {CELL(COUNT, counts.remote_ram), "remote_dram", "Rmt", 8, GAP},
    {0},
};
#undef ROW

enum {
    WITH_SOURCE = BY_BINARY << 1,
    WITH_BINARY = BY_BINARY << 2,
};

#define ROW struct user_row_view
static const struct table_column user_columns[] = {
    {CELL(SHARE, remote), "remote_share", "RmtHitm", 7, .before = "         ", .put = put_remote},
    {CELL(SHARE, local), "local_share", "LclHitm", 7, GAP, .put = put_local},
    {CELL(SHARE, store_hit), "store_hit_share", "L1 Hit", 7, GAP, .put = put_store_hit},
    {CELL(SHARE, store_miss), "store_miss_share", "L1 Miss", 7, GAP, .put = put_store_miss},
    {CELL(SHARE, store_unknown), "store_unknown_share", "N/A", 7, GAP, .put = put_store_unknown},
    {CELL(TEXT, offset), "offset", "Offset", 18, GAP},
    {CELL(TEXT, node), "node", "Node", 4, GAP},
    {CELL(COUNT, physical), "physical_changes", "PA cnt", 6, GAP},
    {CELL(ID, pid), "pid", "Pid", 7, GAP, .needs = BY_PID},
    {CELL(ID, tid), "tid", .needs = JSON_ONLY},
    {CELL(TEXT, thread), NULL, "Tid", 22, GAP, .needs = BY_TID},
    {CELL(TEXT, ip), "code_address", "Code address", 18, GAP, .needs = BY_CODE},
    {CELL(COUNT, remote_cycles), "remote_cycles", "rmt hitm", 8, GAP},
    {CELL(COUNT, local_cycles), "local_cycles", "lcl hitm", 8, GAP},
    {CELL(COUNT, load_cycles), "load_cycles", "load", 8, GAP},
    {CELL(COUNT, records), "records", "records", 7, GAP},
    {CELL(COUNT, cpus), "cpus", "cpu cnt", 8, GAP},
    {CELL(TEXT, symbol), "symbol", "Symbol", -30, GAP, .needs = BY_CODE},
    {CELL(TEXT, binary), "dso", "Object", -18, GAP, .needs = WITH_BINARY},
    {CELL(TEXT, source), "source", "Source:Line", -24, GAP, .needs = WITH_SOURCE},
    {CELL(TEXT, cpu_nodes), "cpu_nodes", "Node", 0, GAP},
    {0},
};

struct line_printer {
    struct sheet *sheet;
    const struct cache_lines *lines;
    struct frames *frames;
    int_vec node_of_cpu;
    struct arena texts;
    struct buffer text;
};

static const char *take_text(struct line_printer *printer)
{
    const char *kept = arena_strdup(&printer->texts, buffer_string(&printer->text));
    printer->text.size = 0;
    return kept;
}

static const char *hex_text(struct line_printer *printer, u64 number)
{
    put_format(&printer->text, "0x%" PRIx64, number);
    return take_text(printer);
}

static const char *nodes_text(struct line_printer *printer, u64 nodes)
{
    autovec int_vec list = {0};
    for (u64 left = nodes; left; left &= left - 1)
        vec_push(&list, __builtin_ctzll(left));
    put_ranges(&printer->text, &list);
    return nodes ? take_text(printer) : "N/A";
}

static u64 placed_loads(const struct access_counts *counts)
{
    return llc_misses(counts) + counts->fill_buffer + counts->l1 + counts->l2 + counts->llc +
           counts->local_hitm;
}

static u64 placed_records(const struct access_counts *counts)
{
    return placed_loads(counts) + counts->store_hit + counts->store_miss + counts->store_unknown;
}

static u64 local_of(const struct cache_lines *lines, const struct access_counts *counts)
{
    return ranks_by_peers(lines) ? counts->local_peer : counts->local_hitm;
}

static u64 remote_of(const struct cache_lines *lines, const struct access_counts *counts)
{
    return ranks_by_peers(lines) ? counts->remote_peer : counts->remote_hitm;
}

static struct line_row_view view_line(struct line_printer *printer, const struct cache_line *line)
{
    const struct cache_lines *lines = printer->lines;
    const struct access_counts *counts = &line->counts;
    u64 local = local_of(lines, counts), remote = remote_of(lines, counts);
    return (struct line_row_view){
        line - lines->lines.items,
        hex_text(printer, line->address),
        nodes_text(printer, line->physical.nodes),
        line->physical.changes,
        local + remote,
        local,
        remote,
        placed_records(counts),
        placed_loads(counts),
        percent(contention_of(lines, counts), contention_of(lines, &lines->all)),
        *counts,
    };
}

static void name_user(struct line_printer *printer, const struct line_user *user,
                      struct user_row_view *row)
{
    struct frames *frames = printer->frames;
    const struct frame *frame = &frames->list.items[user->frame];
    const struct site *site = frame_sites(frames, frame);
    unsigned shows = printer->sheet->shows;
    put_format(&printer->text, "%d:%s", user->tid, user->comm);
    row->thread = take_text(printer);
    row->binary = shows & WITH_BINARY ? frame->image->name : NULL;
    if (!(shows & BY_CODE))
        return;
    row->ip = hex_text(printer, user->ip);
    put_format(&printer->text, "[%c] %s", frame->image->level,
               site->function == NO_ID ? row->ip : frames_function_name(frames, site->function));
    row->symbol = take_text(printer);
    if (shows & WITH_SOURCE) {
        put_source_line(&printer->text, &(struct subject){frames, NULL, frame, site});
        row->source = take_text(printer);
    }
}

static struct user_row_view view_user(struct line_printer *printer, const struct line_user *user,
                                      const struct access_counts *whole)
{
    const struct cache_lines *lines = printer->lines;
    const struct access_counts *counts = &user->counts;
    u64 nodes = 0;
    vec_each (cpu, &user->cpus)
        if ((size_t)*cpu < printer->node_of_cpu.count && (u32)printer->node_of_cpu.items[*cpu] < 64)
            nodes |= UINT64_C(1) << printer->node_of_cpu.items[*cpu];
    struct user_row_view row = {
        percent(remote_of(lines, counts), remote_of(lines, whole)),
        percent(local_of(lines, counts), local_of(lines, whole)),
        percent(counts->store_hit, whole->store_hit),
        percent(counts->store_miss, whole->store_miss),
        percent(counts->store_unknown, whole->store_unknown),
        .offset = hex_text(printer, user->offset),
        .node = nodes_text(printer, user->physical.nodes),
        .cpu_nodes = nodes_text(printer, nodes),
        .pid = lines->coalescing & BY_PID ? user->pid : -1,
        .tid = lines->coalescing & BY_TID ? user->tid : -1,
        .physical = user->physical.changes,
        .remote_cycles = (u64)rint(user->remote_cycles.mean),
        .local_cycles = (u64)rint(user->local_cycles.mean),
        .load_cycles = (u64)rint(user->load_cycles.mean),
        .records = placed_records(counts),
        .cpus = user->cpus.count,
    };
    name_user(printer, user, &row);
    return row;
}

static void print_users(struct line_printer *printer, const struct cache_line *line)
{
    autovec VEC(struct user_row_view) rows = {0};
    for (size_t i = 0; i < line->user_count; i++)
        vec_push(&rows, view_user(printer, &printer->lines->users.items[line->first_user + i],
                                  &line->counts));
    sheet_rows(printer->sheet, "accesses", user_columns, TABLE_ROWS(&rows));
}

// It starts with a comment's sign, and speaks of peers where those are what counts.
static void print_heading(struct line_printer *printer, const struct table_column *columns)
{
    struct buffer *text = &printer->sheet->out->text;
    size_t start = text->size;
    sheet_heading(printer->sheet, columns);
    char *heading = buffer_string(text) + start;
    *heading = '#';
    const char *end =
        columns == line_columns ? strstr(heading, "records") : heading + strlen(heading);
    for (char *at = heading; ranks_by_peers(printer->lines) && at < end; at++)
        if (strncasecmp(at, "hitm", strlen("hitm")) == 0)
            memcpy(at, *at == 'H' ? "Peer" : "peer", strlen("peer"));
    sheet_text(printer->sheet, "#\n");
}

static void print_text(struct line_printer *printer)
{
    const struct cache_lines *lines = printer->lines;
    struct sheet *sheet = printer->sheet;
    const char *kind = ranks_by_peers(lines) ? "Peer" : "Hitm";
    sheet_text(sheet, "\n" RULE "%-49s\n" RULE "#\n", "           Shared Data Cache Line Table");
    sheet_text(
        sheet,
        "#        ----------- Cacheline ----------      Tot  ------- Load %s -------    Total"
        "    Total    Total  --------- Stores --------  ----- Core Load Hit -----  "
        "- LLC Load Hit --  - RMT Load Hit --  --- Load Dram ----\n",
        kind);
    print_heading(printer, line_columns);
    vec_each (line, &lines->lines) {
        struct line_row_view row = view_line(printer, line);
        sheet_row(sheet, NULL, line_columns, &row);
    }
    sheet_text(sheet, "\n" RULE "%-49s\n" RULE "#\n",
               "      Shared Cache Line Distribution Pareto");
    sheet_text(
        sheet,
        "#        ----- %s -----  ------- Store Refs ------  --------- Data address ---------"
        "%*s  ---------- cycles ----------    Total\n",
        ranks_by_peers(lines) ? "Peer" : "HITM",
        (sheet->shows & BY_PID ? 9 : 0) + (sheet->shows & BY_TID ? 24 : 0) +
            (sheet->shows & BY_CODE ? 20 : 0),
        "");
    print_heading(printer, user_columns);
    vec_each (line, &lines->lines) {
        struct line_row_view row = view_line(printer, line);
        sheet_text(sheet,
                   LINE_RULE "%7" PRIu64 "%9" PRIu64 "%9" PRIu64 "%9" PRIu64 "%9" PRIu64 "%9" PRIu64
                             "%20s\n" LINE_RULE,
                   row.index, row.remote, row.local, row.counts.store_hit, row.counts.store_miss,
                   row.counts.store_unknown, row.address);
        print_users(printer, line);
        sheet_text(sheet, "\n");
    }
}

static void print_json(struct line_printer *printer)
{
    struct json *json = &printer->sheet->json;
    json_open(json, "lines", '[');
    vec_each (line, &printer->lines->lines) {
        struct line_row_view row = view_line(printer, line);
        json_open(json, NULL, '{');
        write_cells(json, line_columns, &row);
        print_users(printer, line);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void print_cache_lines(struct sheet *sheet, const struct cache_lines *lines, struct stream *stream,
                       const struct cache_line_style *style)
{
    print_all_totals(sheet, &lines->all);
    print_shared_totals(sheet, lines);
    print_details(sheet, lines, stream->header, style);
    if (style->only_totals)
        return;
    sheet->shows = lines->coalescing |
                   (lines->coalescing & (BY_CODE | BY_BINARY) ? WITH_BINARY : 0) |
                   (lines->coalescing & BY_CODE && !style->no_source ? WITH_SOURCE : 0);
    struct line_printer printer = {sheet, lines, &stream->frames};
    feature_cpu_nodes(stream->header, HIGHEST_CPU, &printer.node_of_cpu);
    (sheet->is_json ? print_json : print_text)(&printer);
    vec_free(&printer.node_of_cpu);
    arena_deinit(&printer.texts);
    buffer_free(&printer.text);
}
