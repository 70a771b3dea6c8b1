/* Exports are encoded, compressed and written on several threads, which must not show in the bytes. */
#include "tests/unit/support/testing.h"

#include <sys/mman.h>
#include <zlib.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/export/export.h"
#include "daemon/lib/spans/pipeline.h"
#include "tests/unit/support/script.h"

static Capture *busy_capture(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree char *long_name = g_strnfill(300, 'n');
    Script *script = script_new();
    script_add(script, "clock 0 1700000000000000000");
    for (int i = 0, ns = 0; i < 12000; i++, ns += 10000) {
        int length = g_rand_int_range(random, 10, 9000);
        script_add(script, "thread %d; B outer %d; X %s %d %d; X b %d %d", 1 + i / 5000, ns,
                   i % 100 ? "a" : long_name, ns + 1, ns + 2, ns + 3, ns + 5);
        if (i % 7 == 0)
            script_add(script, "arg row %d; arg table t%d; mark m %d; add n %d 1", i, i % 5, ns + 6, ns + 7);
        script_add(script, "E %d%s", ns + length, i % 300 ? "" : "; flush");
    }
    return script_finish(script);
}

static int export_to_file(Capture *capture, ExportOptions options, unsigned n_workers) {
    int fd = memfd_create("export", MFD_CLOEXEC);
    pipeline_set_n_workers(n_workers);
    assert_true(export_run(capture, &(Query){ 0 }, &options, fd, "export", NULL, NULL));
    pipeline_set_n_workers(0);
    return fd;
}

static GBytes *export_bytes(Capture *capture, ExportOptions options, unsigned n_workers) {
    g_auto(Descriptor) fd = export_to_file(capture, options, n_workers);
    size_t size = lseek(fd, 0, SEEK_END);
    char *bytes = g_malloc(size);
    assert_true(read_fully_at(fd, bytes, size, 0));
    return g_bytes_new_take(bytes, size);
}

TEST(every_format_is_the_same_for_any_number_of_threads) {
    g_autoptr(Capture) capture = busy_capture();
    g_auto(GStrv) formats = g_strsplit(export_format_names, "|", -1);
    for (char **format = formats; *format; format++) {
        g_autoptr(GBytes) alone = export_bytes(capture, (ExportOptions){ *format }, 1);
        g_autoptr(GBytes) together = export_bytes(capture, (ExportOptions){ *format }, 5);
        assert_true(g_bytes_equal(alone, together));
    }
}

TEST(blocks_that_were_deflated_apart_are_one_gzip_stream) {
    g_autoptr(Capture) capture = busy_capture();
    g_autoptr(GBytes) plain = export_bytes(capture, (ExportOptions){ "json" }, 1);
    size_t size = g_bytes_get_size(plain);
    int fd = export_to_file(capture, (ExportOptions){ "json", .gzip = true }, 4);
    lseek(fd, 0, SEEK_SET);
    gzFile file = gzdopen(fd, "r");
    g_autofree char *inflated = g_malloc(size + 1);
    assert_int_equal(gzread(file, inflated, size + 1), size);
    assert_int_equal(gzclose(file), Z_OK);
    assert_memory_equal(inflated, g_bytes_get_data(plain, NULL), size);
}

TEST(fit_fills_its_room_alike_on_any_number_of_threads) {
    g_autoptr(Capture) capture = busy_capture();
    for (char **format = (char *[]){ "json", "pftrace", "csv", NULL }; *format; format++) {
        ExportOptions options = { *format, .fit_bytes = 100000 };
        g_autoptr(GBytes) alone = export_bytes(capture, options, 1),
                          together = export_bytes(capture, options, 3);
        assert_true(g_bytes_equal(alone, together));
        assert_in_range(g_bytes_get_size(alone), 85000, 100000);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_is_the_same_for_any_number_of_threads),
        cmocka_unit_test(blocks_that_were_deflated_apart_are_one_gzip_stream),
        cmocka_unit_test(fit_fills_its_room_alike_on_any_number_of_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
