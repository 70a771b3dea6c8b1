#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/lib/probes/decoder.h"

#define BASE 0x1000

static void assert_steps(const GArray *steps, const Step *expected, size_t n) {
    assert_non_null(steps);
    assert_int_equal(steps->len, n);
    for (size_t i = 0; i < n; i++) {
        const Step *step = &g_array_index(steps, Step, i);
        assert_int_equal(step->address, BASE + expected[i].address);
        assert_int_equal(step->kind, expected[i].kind);
        assert_int_equal(step->target, expected[i].target);
    }
}

static void aarch64_has_each_way_out(G_GNUC_UNUSED void **state) {
    static const struct {
        uint32_t word;
        StepKind kind;
        uint64_t target;
    } listing[] = {
        { 0xd503245f, STEP_LANDING },            /* bti c */
        { 0xd503233f, STEP_PLAIN },              /* paciasp */
        { 0xb4000040, STEP_BRANCH, BASE + 16 },  /* cbz x0, .+8 */
        { 0x37080041, STEP_BRANCH, BASE + 20 },  /* tbnz w1, #1, .+8 */
        { 0x54ffffc1, STEP_BRANCH, BASE + 8 },   /* b.ne .-8 */
        { 0x14000100, STEP_JUMP, BASE + 0x414 }, /* b .+0x400 */
        { 0x94000100, STEP_PLAIN },              /* bl .+0x400 */
        { 0xd63f0020, STEP_PLAIN },              /* blr x1 */
        { 0x8b208820, STEP_PLAIN },              /* add x0, x1, w0, sxtb #2 */
        { 0xd61f0000, STEP_PLAIN },              /* br x0, of a switch */
        { 0x91004210, STEP_PLAIN },              /* add x16, x16, #16 */
        { 0xd61f0200, STEP_INDIRECT_JUMP },      /* br x16, of a veneer */
        { 0xd61f0a1f, STEP_INDIRECT_JUMP },      /* braaz x16 */
        { 0xd71f0a11, STEP_INDIRECT_JUMP },      /* braa x16, x17 */
        { 0xd73f0a11, STEP_PLAIN },              /* blraa x16, x17 */
        { 0x2518e3e0, STEP_PLAIN },              /* ptrue p0.b */
        { 0xd65f03c0, STEP_RETURN },             /* ret */
        { 0xd65f0bff, STEP_RETURN },             /* retaa */
        { 0xd65f0fff, STEP_RETURN },             /* retab */
    };
    uint32_t code[G_N_ELEMENTS(listing)];
    Step expected[G_N_ELEMENTS(listing)];
    for (size_t i = 0; i < G_N_ELEMENTS(listing); i++) {
        code[i] = listing[i].word;
        expected[i] = (Step){ listing[i].kind, 4 * i, listing[i].target };
    }
    g_autoptr(GArray) steps = decoder(EM_AARCH64, (const uint8_t *)code, sizeof(code), BASE);
    assert_steps(steps, expected, G_N_ELEMENTS(expected));
    assert_null(decoder(EM_AARCH64, (const uint8_t *)code, sizeof(code) - 1, BASE));
}

static void x86_has_each_way_out(G_GNUC_UNUSED void **state) {
    static const char code[] = "\xf3\x0f\x1e\xfa"     /* endbr64 */
                               "\x74\x05"             /* je .+7 */
                               "\xb8\xc3\xc3\xc3\xc3" /* mov $0xc3c3c3c3, %eax */
                               "\x48\x01\xd0"         /* add %rdx, %rax */
                               "\xff\xe0"             /* jmp *%rax, of a switch */
                               "\xff\xe7"             /* jmp *%rdi */
                               "\xe9\x00\x01\x00\x00" /* jmp .+0x105 */
                               "\xf3\xc3";            /* repz ret */
    static const Step expected[] = {
        { STEP_LANDING, 0 },
        { STEP_BRANCH, 4, BASE + 11 },
        { STEP_PLAIN, 6 },
        { STEP_PLAIN, 11 },
        { STEP_PLAIN, 14 },
        { STEP_INDIRECT_JUMP, 16 },
        { STEP_JUMP, 18, BASE + 0x117 },
        { STEP_RETURN, 23 },
    };
    g_autoptr(GArray) steps = decoder(EM_X86_64, (const uint8_t *)code, sizeof(code) - 1, BASE);
    assert_steps(steps, expected, G_N_ELEMENTS(expected));
}

static void what_may_be_data_is_refused(G_GNUC_UNUSED void **state) {
    static const uint8_t into_an_instruction[] = { 0xeb, 0x01, 0xb8, 0xc3, 0xc3, 0xc3, 0xc3 };
    static const uint8_t unknown[] = { 0x06, 0xc3 };
    assert_null(decoder(EM_X86_64, into_an_instruction, sizeof(into_an_instruction), BASE));
    assert_null(decoder(EM_X86_64, unknown, sizeof(unknown), BASE));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aarch64_has_each_way_out),
        cmocka_unit_test(x86_has_each_way_out),
        cmocka_unit_test(what_may_be_data_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
