// What aarch64 instructions do. The words are GNU as's for the text beside them.
#include "arch/effects_aarch64.h"
#include "base/buffer.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ADDRESS = 0x1000
};

static const struct {
    u32 word;
    const char *effects;
} cases[] = {
    {0xa9be7bfd, "store 29,31,-32 store 30,31,-24 add 31,31,-32"}, // stp x29, x30, [sp, #-32]!
    {0xa8c27bfd, "load 29,31,0 load 30,31,8 add 31,31,32"},        // ldp x29, x30, [sp], #32
    {0xa9017ff3, "store 19,31,16"},                                // stp x19, xzr, [sp, #16]
    {0xadbe07e0, "add 31,31,-64"},                                 // stp q0, q1, [sp, #-64]!
    {0x29400440, "clobber 0 clobber 1"},                           // ldp w0, w1, [x2]
    {0xf81f0ffe, "store 30,31,-16 add 31,31,-16"},                 // str x30, [sp, #-16]!
    {0xf94803f3, "load 19,31,4096"},                               // ldr x19, [sp, #4096]
    {0xf85f83be, "load 30,29,-8"},                                 // ldur x30, [x29, #-8]
    {0xfc4107e8, "add 31,31,16"},                                  // ldr d8, [sp], #16
    {0xf9400000, "clobber 0"},                                     // ldr x0, [x0]
    {0xf8636841, "clobber 1"},                                     // ldr x1, [x2, x3]
    {0x58000041, "clobber 1"},                                     // ldr x1, .+8
    {0xf9800020, ""},                                              // prfm pldl1keep, [x1]
    {0x4cdf2fe0, "add 31,31,64"},                                  // ld1 {v0.2d-v3.2d}, [sp], #64
    {0x4c887fe0, "clobber 31"},                                    // st1 {v0.2d}, [sp], x8
    {0xc85ffc23, "clobber 3"},                                     // ldaxr x3, [x1]
    {0xc804fc23, "clobber 4"},                                     // stlxr w4, x3, [x1]
    {0xf8210062, "clobber 2"},                                     // ldadd x1, x2, [x3]
    {0xd1400bff, "add 31,31,-8192"},                               // sub sp, sp, #2, lsl #12
    {0x910003fd, "add 29,31,0"},                                   // mov x29, sp
    {0xaa0003f3, "add 19,0,0"},                                    // mov x19, x0
    {0xd282720c, "set 12,12,5008"},                                // mov x12, #5008
    {0xf2a0002c, "clobber 12"},                                    // movk x12, #1, lsl #16
    {0xcb2c63ff, "scale 31,12,-1"},                                // sub sp, sp, x12
    {0x8b020021, "scale 1,2,1"},                                   // add x1, x1, x2
    {0x927ae53f, "clobber 31"},                                    // and sp, x9, #-64
    {0x043f57df, "clobber 31"},                                    // addvl sp, sp, #-2
    {0x11000421, "clobber 1"},                                     // add w1, w1, #1
    {0xf10043ff, ""},                                              // cmp sp, #16
    {0xf240003f, ""},                                              // tst x1, #1
    {0xeb02003f, ""},                                              // cmp x1, x2
    {0xfa421024, ""},                                              // ccmp x1, x2, #4, ne
    {0xdac113fe, ""},                                              // autia x30, sp
    {0xd503233f, ""},                                              // paciasp
    {0xd53bd042, "clobber 2"},                                     // mrs x2, tpidr_el0
    {0x9e660003, "clobber 3"},                                     // fmov x3, d0
    {0x9e670003, ""},                                              // fmov d3, x0
    {0x0e033c05, "clobber 5"},                                     // umov w5, v0.b[1]
    {0x17fffffe, "jump -8"},                                       // b .-8
    {0x94000010, "call 64"},                                       // bl .+64
    {0x54000061, "branch 12"},                                     // b.ne .+12
    {0xb4ffffe0, "branch -4"},                                     // cbz x0, .-4
    {0xb747ff80, "branch -16"},                                    // tbnz x0, #40, .-16
    {0xd61f0060, "jump"},                                          // br x3
    {0xd61f0220, "jump by slot"},                                  // br x17
    {0xd73f0822, "call"},                                          // blraa x1, x2
    {0xd65f03c0, "return"},                                        // ret
    {0xd65f0bff, "return"},                                        // retaa
    {0xd4207d00, "trap"},                                          // brk #1000
    {0x00000000, "trap"},                                          // udf #0
};

static void put_effects(struct buffer *out, const struct effects *effects)
{
    static const char *const flows[] = {"", " jump", " branch", " call", " return"};
    static const char *const moves[] = {"add", "load", "store", "set", "scale"};
    put_text(out, flows[effects->flow]);
    if (effects->target)
        put_format(out, " %" PRId64, (i64)effects->target - ADDRESS);
    put_text(out, effects->jumps_by_slot ? " by slot" : effects->traps ? " trap" : "");
    for (const struct move *each = effects->moves; each < effects->moves + effects->move_count;
         each++)
        put_format(out, " %s %d,%d,%d", moves[each->kind], each->reg, each->base, each->offset);
    for (int reg = 0; reg < 64; reg++)
        if (effects->clobbered >> reg & 1)
            put_format(out, " clobber %d", reg);
}

static void instructions_have_their_effects(void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        autobuffer struct buffer text = {0};
        struct effects effects = aarch64_effects(cases[i].word, ADDRESS);
        put_effects(&text, &effects);
        assert_string_equal(buffer_string(&text) + (text.size != 0), cases[i].effects);
    }
}

static void only_adr_refers_to_an_address(void **state)
{
    assert_int_equal(aarch64_reference(0x70ffffc0, ADDRESS), ADDRESS - 5); // adr x0, .-5
    assert_int_equal(aarch64_reference(0xf0ffffc0, ADDRESS), 0);           // adrp
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_have_their_effects),
        cmocka_unit_test(only_adr_refers_to_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
