#include "tests/unit/support/testing.h"

#include <asm/perf_regs.h>

#include "daemon/lib/probes/operand.h"

static uint64_t find(G_GNUC_UNUSED const void *context, const char *name) {
    return g_str_equal(name, "Stats") ? 0x5000 : 0;
}

static void check(const char *text, Operand expected) {
    Operand found;
    assert_true(operand_parse(&found, text, 0x1000, find, NULL));
    assert_true(found.base == expected.base && found.index == expected.index &&
                found.shift == expected.shift);
    assert_true(found.n_bytes == expected.n_bytes && found.is_signed == expected.is_signed &&
                found.is_memory == expected.is_memory);
    assert_int_equal(found.offset, expected.offset);
}

TEST(the_forms_that_compilers_write) {
#ifdef __x86_64__
    check("8@%rbx", (Operand){ PERF_REG_X86_BX, NO_REGISTER, 0, 8 });
    check("1@%sil", (Operand){ PERF_REG_X86_SI, NO_REGISTER, 0, 1 });
    check("-4@%r13d", (Operand){ PERF_REG_X86_R13, NO_REGISTER, 0, 4, true });
    check("-4@$-3", (Operand){ NO_REGISTER, NO_REGISTER, 0, 4, true, .offset = -3 });
    check("4@-136(%rbp)", (Operand){ PERF_REG_X86_BP, NO_REGISTER, 0, 4, false, true, -136 });
    check("8@(%rax,%rdx,8)", (Operand){ PERF_REG_X86_AX, PERF_REG_X86_DX, 3, 8, false, true });
    check("-4@40+Stats(%rip)", (Operand){ PERF_REG_X86_IP, NO_REGISTER, 0, 4, true, true, 0x4000 + 40 });
    check("2@Stats(,%rcx,2)", (Operand){ NO_REGISTER, PERF_REG_X86_CX, 1, 2, false, true, 0x5000 });
#else
    check("8@x19", (Operand){ 19, NO_REGISTER, 0, 8 });
    check("-4@-3", (Operand){ NO_REGISTER, NO_REGISTER, 0, 4, true, .offset = -3 });
    check("4@[sp, 12]", (Operand){ PERF_REG_ARM64_SP, NO_REGISTER, 0, 4, false, true, 12 });
#endif
}

TEST(what_cannot_be_read_is_refused) {
    const char *texts[] = { "",          "8@",      "3@%rax", "8f@%xmm0", "1@%ah", "4@Unknown(%rip)",
                            "4@8(%rip)", "8@(%rax", "8@%r16" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_false(operand_parse(&(Operand){ 0 }, texts[i], 0, find, NULL));
}

TEST(spaces_in_brackets_separate_nothing) {
    g_auto(GStrv) parts = operands_split("8@x0 -4@[sp, 12]  1@$0");
    g_autofree char *joined = g_strjoinv("|", parts);
    assert_string_equal(joined, "8@x0|-4@[sp, 12]|1@$0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_forms_that_compilers_write),
        cmocka_unit_test(what_cannot_be_read_is_refused),
        cmocka_unit_test(spaces_in_brackets_separate_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
