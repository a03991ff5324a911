// The holders of a program's locks, which follow the table of waits.
#include "views/text/kernel/locks.h"

#include "views/escape.h"
#include "views/text/time_split.h"

enum {
    LOCKS_MAX = 10, // in the text, as are these
    HOLDERS_MAX = 3,
    MEANWHILE_INDENT = 6,
};

static void put_holder(struct buffer *out, const struct lock_holder *holder, u64 total,
                       struct activity *activity)
{
    put_time_share(out, 0, holder->waited, percent(holder->waited, total));
    put_waker_outline(out, &holder->waker, "released");
    put_format(out, " (%" PRIu64 " wake-up%s)\n", holder->wakes, holder->wakes == 1 ? "" : "s");
    put_time_split(out, &holder->meanwhile, activity, MEANWHILE_INDENT, 1);
}

static void put_lock(struct buffer *out, const struct held_lock *lock, const struct lock_row *row,
                     struct activity *activity)
{
    put_format(out, "\nHolders of %016" PRIx64 " in process %d (", lock->address, lock->pid);
    put_printable(out, row->type);
    put_text(out, "), and what they did while others waited\n");
    u64 left_out = 0;
    vec_each (holder, &lock->holders) {
        size_t rank = holder - lock->holders.items;
        if (rank < HOLDERS_MAX && (!rank || percent(holder->waited, lock->total) >= 1))
            put_holder(out, holder, lock->total, activity);
        else
            left_out += holder->waited;
    }
    if (left_out) {
        put_time_share(out, 0, left_out, percent(left_out, lock->total));
        put_text(out, "other holders\n");
    }
    put_time_share(out, 0, lock->awake, percent(lock->awake, lock->total));
    put_text(out, "none: the waiter was awake, or waited for a CPU\n");
}

static void write_holder(struct json *json, const struct lock_holder *holder,
                         struct activity *activity)
{
    json_open(json, NULL, '{');
    json_u64(json, "wait_ns", holder->waited);
    json_u64(json, "wakeups", holder->wakes);
    write_waker_outline(json, "waker", &holder->waker);
    if (holder->waker.kind == WAKER_THREAD)
        write_time_split(json, "meanwhile", &holder->meanwhile, activity);
    json_close(json, '}');
}

static void write_lock(struct json *json, const struct held_lock *lock, struct activity *activity)
{
    json_open(json, NULL, '{');
    json_i64(json, "pid", lock->pid);
    json_address(json, "address", lock->address);
    json_u64(json, "total_wait_ns", lock->total);
    json_u64(json, "awake_ns", lock->awake);
    json_open(json, "holders", '[');
    vec_each (holder, &lock->holders)
        write_holder(json, holder, activity);
    json_close(json, ']');
    json_close(json, '}');
}

void print_holders(struct sheet *sheet, struct locks *locks, const struct lock_style *style)
{
    struct holders *holders = &locks->holders;
    scoped(map_deinit) struct map seen = {0};
    sheet_begin(sheet, "locks", '[');
    for (size_t i = 0; i < MIN(locks->rows.count, style->entries); i++) {
        const struct lock_row *row = &locks->rows.items[i];
        const struct held_lock *lock = holders_find(holders, row->pid, row->address);
        if (!lock || !lock->holders.count || map_intern(&seen, (uintptr_t)lock, i) != i)
            continue;
        if (sheet->is_json)
            write_lock(&sheet->json, lock, &holders->activity);
        else if (seen.count <= LOCKS_MAX)
            put_lock(&sheet->out->text, lock, row, &holders->activity);
        output_drain(sheet->out);
    }
    sheet_end(sheet, ']');
    if (seen.count > LOCKS_MAX)
        sheet_text(sheet,
                   "\nHolders are for the first %d of %zu locks; -L chooses, and --json has all.\n",
                   LOCKS_MAX, seen.count);
}
