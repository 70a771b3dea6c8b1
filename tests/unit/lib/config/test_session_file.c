#include "tests/unit/support/testing.h"

#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/config/session_file.h"

/* The expected pairs have '|' between them. */
static void check(const char *text, const char *expected) {
    g_auto(Descriptor) fd = memfd_create("conf", 0);
    write_fully(fd, text, strlen(text));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) pairs = session_file_read(path, &error);
    g_autofree char *result = pairs ? g_strjoinv("|", pairs) : g_strdup(error->message + strlen(path));
    assert_string_equal(result, expected);
}

TEST(lists_work_as_people_type_them) {
    const char *forms[] = { "a b", "a,b", "a, b,", "a; b", "\"a\" \"b\"", "'a', 'b'", "[\"a\", \"b\"]" };
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autofree char *line = g_strconcat("unit = ", forms[i], NULL);
        check(line, "unit=a|unit=b");
    }
    check("name = shopd, other", "name=shopd|name=other");
    check("all = yes\ncategory = db, -net", "all=yes|category=db|category=-net");
    check("all = yes\nkeep = 30s,1M\ntrigger = slow:f(a, b)>1ms, crash, mark:stop app",
          "all=yes|keep=30s,1M|trigger=slow:f(a, b)>1ms|trigger=crash|trigger=mark:stop app");
}

TEST(a_name_with_spaces_is_never_missed) {
    check("name = Web Content", "name=Web Content|name=Web|name=Content");
    check("name = \"Web Content\"", "name=Web Content");
    check("all = yes\ncategory = -slow path", "all=yes|category=-slow path");
    check("all = yes\nfilter = load, save", "all=yes|filter=load, save|filter=load|filter=save");
    check("all = yes\nfilter = a{1,2} b", "all=yes|filter=a{1,2} b");
}

TEST(a_comment_may_stand_anywhere_and_hold_anything) {
    check(
        "\uFEFF# caf\xe9 = \"x\n[Session] # [x]\n  ; it's\nname = \"a\" # not \"b\" \xff\v\u2028\nkeep = 1s# why",
        "name=a|keep=1s");
    check("name = 'a # b'# c\nfilter = x#y # it's", "name=a # b|filter=x#y");
    check("name = it's # it's", "name=it's");
    check("all # = yes", ":1: expected 'key = value', such as 'all = yes'");
    check("all = yes\nunit = # none", ":2: 'unit' has no value; give one, or remove the line");
    check("name = caf\xe9", ":1: the line is not UTF-8 text; save the file as UTF-8");
}

TEST(the_command_line_takes_commas_too) {
    g_auto(SessionSpec) spec = { 0 };
    assert_true(session_spec_parse(&spec, (char *[]){ "unit=a, b", "pid=1,2", "name=[a,b]x" }, 3, NULL));
    assert_true(spec.units->len == 2 && spec.pids->len == 2 && spec.names->len == 1);
    assert_string_equal(spec.units->pdata[1], "b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_work_as_people_type_them),
        cmocka_unit_test(a_name_with_spaces_is_never_missed),
        cmocka_unit_test(a_comment_may_stand_anywhere_and_hold_anything),
        cmocka_unit_test(the_command_line_takes_commas_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
