#include "ctl/record/calls/prototypes.h"
#include "ipc/call_plan.h"
#include "tests/unit/support/testing.h"

static Prototypes *parse(const char *text, GPtrArray *warnings) {
    Prototypes *set = prototypes_new();
    assert_true(prototypes_parse(set, text, strlen(text), "text", warnings, NULL));
    return set;
}

static void describe_type(GString *text, const Type *type) {
    static const char *const kinds[] = { "?", "void", "bool", "char", "", "f", "", "function" };
    for (; type->kind == TYPE_POINTER; type = type->target)
        g_string_append_c(text, '*');
    g_string_append_printf(text, "%s%s", type->is_const ? "const " : "", kinds[type->kind]);
    if (type->kind == TYPE_INTEGER)
        g_string_append_c(text, type->is_signed ? 'i' : 'u');
    if (type->kind == TYPE_INTEGER || type->kind == TYPE_REAL)
        g_string_append_printf(text, "%u", type->size * 8);
}

static void assert_f_reads_as(const char *text, const char *expected) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Prototypes) set = parse(text, warnings);
    const Prototype *prototype = g_hash_table_lookup(set->functions, "f");
    assert_non_null(prototype);
    g_autoptr(GString) found = g_string_new(NULL);
    describe_type(found, &prototype->result);
    for (guint i = 0; i < prototype->parameters->len; i++) {
        const Parameter *parameter = &g_array_index(prototype->parameters, Parameter, i);
        g_string_append_printf(found, ", %s:", parameter->name ?: "");
        describe_type(found, &parameter->type);
    }
    g_string_append(found, prototype->is_variadic ? ", ..." : "");
    assert_string_equal(found->str, expected);
    assert_int_equal(warnings->len, 0);
}

static void test_declarators(G_GNUC_UNUSED void **state) {
    assert_f_reads_as("void f(void);", "void");
    assert_f_reads_as("unsigned long long int f(short, signed char c, char const *const *v, ...);",
                      "u64, :i16, c:i8, v:**const char, ...");
    assert_f_reads_as("void (*f(int n, void (*handler)(int), int g(void)))(int);",
                      "*function, n:i32, handler:*function, g:*function");
    assert_f_reads_as(
        "typedef struct s { int a[2]; } S, *P; int g(), *f(P p, S s, float v[3], long double d);",
        "*i32, p:*?, s:?, v:*f32, d:?");
    assert_f_reads_as("typedef int F(size_t size); F f;", "i32, size:u64");
    assert_f_reads_as("enum e : uint8_t { A }; enum w { B = 1L << 40 }; _Bool f(enum e e, enum w);",
                      "bool, e:u8, :u64");
}

static void test_headers_with_macros(G_GNUC_UNUSED void **state) {
    assert_f_reads_as(
        "#define API \\\n extern\nAPI DEPRECATED(\"a;b\") int CALL f(unknown_t *p, struct unknown) __THROW __nonnull((1));",
        "i32, p:*?, :?");
    assert_f_reads_as(
        "extern \"C\" { static inline int g(void) { return '}'; }\n"
        "void *CALL f(void (CALLBACK *notify)(int), char *__restrict s) __attribute__((x(1))); }",
        "*void, notify:*function, s:*char");
    assert_f_reads_as("EXTERN int EXPORT f OF((int level));", "i32, level:i32");
    assert_f_reads_as(
        "#if 1\nint f(int a);\n#else\nint f();\n#endif\n#if 0\n#if X\n#endif\nit's prose\n#endif",
        "i32, a:i32");
}

static void test_bad_declaration_is_skipped_and_named(G_GNUC_UNUSED void **state) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Prototypes) set = parse("int a(void);\nint b(int x y z;\nint c(void);", warnings);
    assert_int_equal(g_hash_table_size(set->functions), 2);
    assert_string_equal(warnings->pdata[0],
                        "text:2: expected ',' or ')' before ';'; left out 1 of 3 declarations");
}

static void test_unknown_type_is_named(G_GNUC_UNUSED void **state) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Prototypes) set =
        parse("API int a(handle *h, va_list rest);\nAPI ulong CALL b(void);\nint c(uint n);", warnings);
    assert_int_equal(g_hash_table_size(set->functions), 3);
    assert_int_equal(warnings->len, 1);
    assert_true(g_str_has_prefix(warnings->pdata[0], "text:2: the type 'ulong' is not known"));
    assert_non_null(strstr(warnings->pdata[0], "from 2 of its functions"));
}

static void test_deep_nesting_is_refused(G_GNUC_UNUSED void **state) {
    const char *const units[] = { "(*", "f(int ", "enum : ", "enum { A = -(" };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autoptr(Prototypes) set = prototypes_new();
        g_autoptr(GString) text = g_string_new(i < 2 ? "int " : "");
        for (int n = 0; n < 20000; n++)
            g_string_append(text, units[i]);
        assert_false(prototypes_parse(set, text->str, text->len, "text", NULL, NULL));
    }
}

/* As the tracer picks the page, and a reader then names the value. A failure gets a '!'. */
static void assert_named(const char *declaration, int64_t number, const char *expected) {
    g_autoptr(Prototypes) set = parse(declaration, NULL);
    g_autoptr(GArray) pages =
        name_pages_new(((const Type *)g_hash_table_lookup(set->typedefs, "t"))->enumeration);
    Site key = PB__SITE__INIT;
    for (guint i = 0; i < pages->len && g_array_index(pages, NamePage, i).lowest <= number; i++)
        key.detail = g_array_index(pages, NamePage, i).detail;

    Value value = { VALUE_INT, .integer = number };
    ValueName name;
    value_give_name(&value, &key, &name);
    g_autofree char *found = g_strconcat(key_tells_of_failure(&key) ? "!" : "", name.text, NULL);
    assert_string_equal(found, expected);
}

static void test_names_of_values(G_GNUC_UNUSED void **state) {
    const char *plain =
        "typedef enum { A = 2 + 3 * 2, B, ALIAS = B, C = sizeof(int), D, E = ~0 ^ (A | 1) } t;";
    assert_named(plain, 9, "B");
    assert_named(plain, 10, "");
    assert_named(plain, -10, "E");

    const char *codes = "typedef enum { X_OK, X_BAD, X_ROW [[success]] = 100, X_WORSE } t;";
    assert_named(codes, 0, "X_OK");
    assert_named(codes, 1, "!X_BAD");
    assert_named(codes, 100, "X_ROW");
    assert_named(codes, 101, "!X_WORSE");
    assert_named(codes, -1, "!");

    const char *flags = "typedef enum [[flags]] { R [[mask(3)]], W [[mask(3)]], BOTH = 12, P = 4, Q = 8 } t;";
    assert_named(flags, 4, "R|P");
    assert_named(flags, 1 | 12 | 64, "W|BOTH|0x40");
    assert_named("typedef mode_t t;", 0644, "0644");
    assert_named("typedef errno_t t;", 0, "");
    assert_named("typedef errno_t t;", 110, "!ETIMEDOUT");
}

static void test_long_enumeration_keeps_every_name(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) text = g_string_new("typedef enum {");
    for (int i = 0; i < 200; i++)
        g_string_append_printf(text, "A_RATHER_LONG_NAME_%d = %d,", i, 300 - 3 * i);
    g_string_append(text, "} t;");
    for (int i = 0; i < 200; i++) {
        g_autofree char *expected = g_strdup_printf("A_RATHER_LONG_NAME_%d", i);
        assert_named(text->str, 300 - 3 * i, expected);
    }
}

static void test_soname_start(G_GNUC_UNUSED void **state) {
    assert_true(soname_starts_with("libz.so.1", "libz") && soname_starts_with("libz.so.1", "libz.so.1"));
    assert_true(soname_starts_with("libsqlite3.so.0", "libsqlite") &&
                soname_starts_with("libzstd.so.1", "libz*"));
    assert_false(soname_starts_with("libzstd.so.1", "libz") || soname_starts_with("libc++.so.1", "libc"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_declarators),
        cmocka_unit_test(test_headers_with_macros),
        cmocka_unit_test(test_bad_declaration_is_skipped_and_named),
        cmocka_unit_test(test_unknown_type_is_named),
        cmocka_unit_test(test_deep_nesting_is_refused),
        cmocka_unit_test(test_names_of_values),
        cmocka_unit_test(test_long_enumeration_keeps_every_name),
        cmocka_unit_test(test_soname_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
