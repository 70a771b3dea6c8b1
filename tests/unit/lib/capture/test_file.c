/* The .traced file: what is written comes back, and what is damaged costs little and is reported. */
#include "tests/unit/support/testing.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/capture/file/frame.h"
#include "daemon/lib/capture/file_writer.h"
#include "tests/unit/support/script.h"

#define SMALL "process 5 p; X a 1 2; flush; X b 3 4; flush; X c 5 6"
#define SMALL_STREAM "a[1 a]2 b[3 b]4 c[5 c]6"

static GByteArray *take_contents(int fd) {
    GByteArray *bytes = g_byte_array_set_size(g_byte_array_new(), lseek(fd, 0, SEEK_END));
    assert_true(read_fully_at(fd, bytes->data, bytes->len, 0));
    close(fd);
    return bytes;
}

static GByteArray *script_bytes(const char *text) {
    Script *script = script_new();
    script_add(script, "%s", text);
    return take_contents(script_finish_file(script));
}

static int file_of(const GByteArray *bytes, size_t size) {
    int fd = memfd_create("file", MFD_CLOEXEC);
    assert_int_equal(write_fully(fd, bytes->data, size), size);
    return fd;
}

static const char *first_warning(const Capture *capture) {
    return capture_warnings(capture)->len ? capture_warnings(capture)->pdata[0] : "";
}

TEST(any_flipped_byte_costs_at_most_one_chunk_and_is_reported) {
    g_autoptr(GByteArray) bytes = script_bytes(SMALL);
    const char *const outcomes[] = { SMALL_STREAM, "gap@1..2#2 b[3 b]4 c[5 c]6", "a[1 a]2 gap@3..4#2 c[5 c]6",
                                     "a[1 a]2 b[3 b]4 gap@5..6#2", NULL };
    for (size_t trial = 0; trial < 3 * bytes->len; trial++) {
        uint8_t mask = "\x01\x80\xff"[trial % 3];
        bytes->data[trial / 3] ^= mask;
        g_autoptr(Capture) capture = capture_open(file_of(bytes, bytes->len), 0, "f", NULL);
        bytes->data[trial / 3] ^= mask;

        assert_non_null(capture);
        g_autofree char *text = describe_walk(capture, "");
        if (!g_strv_contains(outcomes, text) || capture_warnings(capture)->len != 1 ||
            !strstr(first_warning(capture), "damaged"))
            fail_msg("byte %zu: '%s', '%s'", trial / 3, text, first_warning(capture));
        assert_int_equal(capture_summary(capture).n_events + capture_summary(capture).n_lost, 6);
    }
}

TEST(a_file_cut_anywhere_gives_its_whole_chunks) {
    g_autoptr(GByteArray) bytes = script_bytes(SMALL);
    size_t longest = 0;
    for (size_t size = 1; size < bytes->len; size++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Capture) capture = capture_open(file_of(bytes, size), 0, "f", &error);
        assert_non_null(strstr(capture ? first_warning(capture) : error->message, "cut off"));
        g_autofree char *text = capture ? describe_walk(capture, "") : g_strdup("");
        assert_true(g_str_has_prefix(SMALL_STREAM, text) && strlen(text) >= longest);
        longest = strlen(text);

        g_autoptr(Capture) growing = capture_open(file_of(bytes, bytes->len), size, "f", NULL);
        g_autofree char *so_far = describe_walk(growing, "");
        assert_string_equal(so_far, text);
        assert_string_equal(first_warning(growing), "");
    }
    assert_int_equal(longest, strlen(SMALL_STREAM));
}

TEST(a_newer_format_is_refused_by_its_number) {
    Pb__FileHeader header = PB__FILE_HEADER__INIT;
    header.major = 7;
    uint8_t packed[16];
    g_autoptr(GByteArray) bytes =
        g_byte_array_append(g_byte_array_new(), (uint8_t *)FILE_MAGIC, FILE_MAGIC_SIZE);
    frame_append(bytes, bytes->len, FRAME_FILE_HEADER, packed, pb__file_header__pack(&header, packed), NULL);

    g_autoptr(GError) error = NULL;
    assert_null(capture_open(file_of(bytes, bytes->len), 0, "f", &error));
    assert_non_null(strstr(error->message, "format version 7"));
    assert_non_null(strstr(error->message, "up to version 2"));
}

static void add_numbered_chunks(FileWriter *writer, uint32_t first, uint32_t end) {
    g_autofree Chunk *chunk = g_malloc0(sizeof(Chunk) + 100);
    for (uint32_t n = first; n < end; n++) {
        chunk->info = (ChunkInfo){ 1,           .sequence = n, .base_ns = n, .min_ns = n,
                                   .max_ns = n, .n_events = 1, .n_lost = 2 };
        chunk->size = 100;
        memcpy(chunk->data, &n, sizeof(n));
        assert_true(file_writer_add_chunk(writer, chunk, NULL));
    }
}

static void assert_numbered_chunks(Capture *capture, uint32_t count) {
    assert_int_equal(capture_summary(capture).n_chunks, count);
    for (uint32_t n = 0; n < count; n++) {
        g_autofree Chunk *chunk = capture_read_chunk(capture, n);
        assert_int_equal(chunk->info.sequence, n);
        assert_memory_equal(chunk->data, &n, sizeof(n));
    }
}

static void finish(FileWriter *writer, const Tables *tables) {
    g_autoptr(GBytes) packed = tables_pack(tables);
    assert_true(file_writer_finish(writer, packed, NULL));
}

static GByteArray *numbered_file(uint32_t n_chunks, bool compress) {
    int fd = memfd_create("file", MFD_CLOEXEC);
    g_autoptr(FileWriter) writer = file_writer_new(fd, compress);
    g_autoptr(Tables) tables = tables_new();
    tables_put_meta(tables, "key", "value");
    g_autoptr(GBytes) packed = tables_pack(tables);
    assert_true(file_writer_add_tables(writer, packed, NULL));
    add_numbered_chunks(writer, 0, n_chunks);
    finish(writer, tables);
    return take_contents(fd);
}

TEST(a_broken_chain_of_indexes_loses_nothing) {
    for (int compress = 0; compress < 2; compress++) {
        g_autoptr(GByteArray) bytes = numbered_file(3000, compress);
        g_auto(Descriptor) fd = file_of(bytes, bytes->len);
        g_auto(FrameReader) reader;
        frame_reader_init(&reader, fd, bytes->len);

        int n_indexes = 0;
        for (uint64_t at = bytes->len; (at = frame_find_previous(&reader, at, FRAME_INDEX)); n_indexes++) {
            bytes->data[at + FRAME_HEADER_SIZE + 9] ^= 1;
            g_autoptr(Capture) capture = capture_open(file_of(bytes, bytes->len), 0, "f", NULL);
            bytes->data[at + FRAME_HEADER_SIZE + 9] ^= 1;
            assert_numbered_chunks(capture, 3000);
            assert_int_equal(capture_warnings(capture)->len, 1);
        }
        assert_int_equal(n_indexes, 3);
    }
}

TEST(writing_resumes_after_a_cut_a_finish_or_an_unknown_frame) {
    g_autoptr(GByteArray) bytes = numbered_file(2500, false);
    size_t finished_size = bytes->len;
    frame_append(bytes, bytes->len, 99, "new", 3, NULL);

    const size_t sizes[] = { 0, 5, 4000, finished_size / 2, finished_size - 1, finished_size, bytes->len };
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        int fd = file_of(bytes, sizes[i]);
        g_autoptr(Tables) tables = tables_new();
        g_autoptr(FileWriter) writer = file_writer_resume(fd, tables, NULL);
        assert_int_equal(tables_meta(tables)->len, sizes[i] > 5);
        add_numbered_chunks(writer, file_writer_totals(writer).n_events, 3000);
        finish(writer, tables);
        assert_int_equal(file_writer_totals(writer).n_lost, 6000);

        g_autoptr(Capture) capture = capture_open(fd, 0, "f", NULL);
        assert_numbered_chunks(capture, 3000);
        assert_string_equal(first_warning(capture), "");
    }
}

TEST(a_resumed_file_of_an_older_version_gets_ours) {
    Pb__FileHeader header = PB__FILE_HEADER__INIT;
    header.major = 1;
    header.producer = "traced 0.0";
    uint8_t packed[32];
    g_autoptr(GByteArray) bytes =
        g_byte_array_append(g_byte_array_new(), (uint8_t *)FILE_MAGIC, FILE_MAGIC_SIZE);
    frame_append(bytes, bytes->len, FRAME_FILE_HEADER, packed, pb__file_header__pack(&header, packed), NULL);

    int fd = file_of(bytes, bytes->len);
    g_autoptr(Tables) tables = tables_new();
    g_autoptr(FileWriter) writer = file_writer_resume(fd, tables, NULL);
    add_numbered_chunks(writer, 0, 3);
    finish(writer, tables);
    assert_true(read_fully_at(fd, packed, 2, FILE_MAGIC_SIZE + FRAME_HEADER_SIZE));
    assert_int_equal(packed[1], FILE_MAJOR);

    g_autoptr(Capture) capture = capture_open(fd, 0, "f", NULL);
    assert_numbered_chunks(capture, 3);
    assert_string_equal(first_warning(capture), "");
}

TEST(after_a_failed_write_the_totals_are_what_the_file_holds) {
    int fd = memfd_create("small", MFD_CLOEXEC);
    g_autoptr(FileWriter) writer = file_writer_new(fd, false);
    add_numbered_chunks(writer, 0, 1000);

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 5000, usual.rlim_max });
    bool flushed = file_writer_flush(writer, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(flushed);

    FileTotals totals = file_writer_totals(writer);
    assert_in_range(totals.n_events, 1, 999);
    g_autoptr(Capture) capture = capture_open(fd, 0, "f", NULL);
    assert_numbered_chunks(capture, totals.n_events);
}

TEST(a_time_range_reads_only_the_chunks_near_it) {
    Script *script = script_new();
    script_add(script, "B main 0; async-begin job 0 1");
    for (int ns = 0; ns < 1000; ns += 10) {
        for (int id = 0; id < 100; id++)
            script_add(script, "async-begin here/r %d %d; async-end there/r %d %d", ns, id, ns, id);
        script_add(script, "add n %d 2; set depth %d %d; X a %d %d; flush", ns, ns, ns, ns, ns + 5);
    }
    g_autoptr(GByteArray) bytes = take_contents(script_finish_file(script));
    g_autoptr(Capture) sound = capture_open(file_of(bytes, bytes->len), 0, "f", NULL);

    /* Reading any of these would raise a warning. */
    for (guint i = 0; i < 100; i++)
        if (i < 49 || i > 50)
            bytes->data[g_array_index(capture_chunks(sound), ChunkEntry, i).offset] ^= 1;
    g_autoptr(Capture) capture = capture_open(file_of(bytes, bytes->len), 0, "f", NULL);
    g_autofree char *text = describe_walk(capture, "from=501ns to=507ns");
    assert_string_equal(text, "main[501 a[501 a]505!C main]507!C n@501=102 depth@501=500 job[501 job]507!CA");
    assert_string_equal(first_warning(capture), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_flipped_byte_costs_at_most_one_chunk_and_is_reported),
        cmocka_unit_test(a_file_cut_anywhere_gives_its_whole_chunks),
        cmocka_unit_test(a_newer_format_is_refused_by_its_number),
        cmocka_unit_test(a_broken_chain_of_indexes_loses_nothing),
        cmocka_unit_test(writing_resumes_after_a_cut_a_finish_or_an_unknown_frame),
        cmocka_unit_test(a_resumed_file_of_an_older_version_gets_ours),
        cmocka_unit_test(after_a_failed_write_the_totals_are_what_the_file_holds),
        cmocka_unit_test(a_time_range_reads_only_the_chunks_near_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
