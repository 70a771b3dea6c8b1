/* Tables: rows are interned, survive packing and copying, and may be forgotten. */
#include "tests/unit/support/testing.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/stacks.h"
#include "tests/unit/support/script.h"

static uint32_t add_site(Tables *tables, Pb__Site__Kind kind, const char *name, uint32_t line) {
    Site site = PB__SITE__INIT;
    site.kind = kind;
    site.name = (char *)name;
    site.line = line;
    return tables_intern_site(tables, &site);
}

/* Each letter is a function, root first. */
static uint32_t add_stack(Tables *tables, const char *letters, bool is_cut) {
    MappedFile mapping = PB__MAPPED_FILE__INIT;
    mapping.path = "/usr/bin/app";
    mapping.build_id = "c0ffee";
    Backtrace frames = { .is_cut = is_cut };
    for (; *letters; letters++) {
        StackFrame frame = PB__STACK_FRAME__INIT;
        frame.function = add_site(tables, PB__SITE__KIND__FRAME, (char[]){ *letters, 0 }, 0);
        frame.mapping = tables_intern_mapping(tables, &mapping);
        frame.offset = frame.line = (uint8_t)*letters;
        frames.ids[frames.depth++] = tables_intern_frame(tables, &frame);
    }
    return stack_intern(tables, &frames);
}

static void assert_stack(const Tables *tables, uint32_t stack, const char *letters, bool is_cut) {
    Backtrace frames;
    stack_frames(tables, stack, &frames);
    assert_int_equal(frames.depth, strlen(letters));
    assert_int_equal(frames.is_cut, is_cut);
    for (uint32_t i = 0; i < frames.depth; i++) {
        const StackFrame *frame = tables_frame(tables, frames.ids[i]);
        assert_int_equal(*tables_site(tables, frame->function)->name, letters[i]);
        assert_true(frame->offset == (uint8_t)letters[i] && frame->line == (uint8_t)letters[i]);
        assert_string_equal(tables_mapping(tables, frame->mapping)->build_id, "c0ffee");
    }
}

static void send_changes(Tables *from, Tables *to) {
    g_autoptr(GBytes) packed = tables_pack_changes(from);
    assert_true(tables_unpack(to, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), NULL));
}

TEST(stacks_share_their_outer_frames_and_survive_packing) {
    g_autoptr(Tables) tables = tables_new(), copy = tables_new();
    uint32_t abc = add_stack(tables, "abc", false), cut = add_stack(tables, "abc", true);
    assert_int_equal(add_stack(tables, "abd", false), cut + 1);
    assert_int_equal(tables_n_frames(tables), 1 + 4);
    assert_int_equal(tables_n_mappings(tables), 1 + 1);

    send_changes(tables, copy);
    assert_stack(copy, abc, "abc", false);
    assert_stack(copy, cut, "abc", true);
    assert_int_equal(add_stack(copy, "abc", false), abc);
}

TEST(a_cycle_of_parents_reads_as_a_cut_stack) {
    g_autoptr(Tables) tables = tables_new();
    CallStack row = *tables_stack(tables, add_stack(tables, "a", false));
    row.parent = row.id;
    tables_put_stack(tables, &row);
    Backtrace frames;
    stack_frames(tables, row.id, &frames);
    assert_true(frames.is_cut && frames.depth == STACK_MAX_DEPTH);
}

TEST(samples_of_both_versions_give_their_sites) {
    g_autoptr(Tables) tables = tables_new();
    const Value values[] = { { VALUE_UINT, .natural = add_stack(tables, "ab", false) },
                             { VALUE_BYTES, 2, .bytes = "\1\2" } };
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        Backtrace sites;
        sample_sites(tables, &(Event){ EVENT_SAMPLE, .value = values[i] }, &sites);
        assert_true(sites.depth == 2 && sites.ids[0] == 1 && sites.ids[1] == 2 && !sites.is_cut);
    }
}

static Capture *capture_with_stack(const char *letters) {
    Script *script = script_new();
    Tables *tables = script_tables(script);
    uint32_t stack = add_stack(tables, letters, *letters == 'x');
    script_add_event(script,
                     &(Event){ EVENT_SAMPLE, .ns = *letters, .value = { VALUE_UINT, .natural = stack } });
    script_add_event(script, &(Event){ EVENT_WAIT, .ns = *letters, .id = WAIT_LOCK, .stack = stack });
    script_add_event(script, &(Event){ EVENT_TRACK_END, .ns = *letters,
                                       .track = add_site(tables, PB__SITE__KIND__TRACK, letters, 0) });
    return script_finish(script);
}

TEST(a_merge_carries_stacks_and_tracks) {
    const char *const stacks[] = { "abc", "xa" };
    g_autoptr(Capture) merged =
        capture_merge((Capture *[]){ capture_with_stack(stacks[0]), capture_with_stack(stacks[1]) }, 2, NULL);
    const Tables *tables = capture_tables(merged);
    assert_int_equal(tables_n_frames(tables), 1 + 4);
    for (size_t i = 0; i < 2; i++) {
        g_autoptr(Chunk) chunk = capture_read_chunk(merged, i);
        ChunkReader reader;
        Event sample, wait, track;
        assert_true(chunk_reader_init(&reader, chunk, UINT32_MAX, NULL) &&
                    chunk_reader_next(&reader, &sample) && chunk_reader_next(&reader, &wait) &&
                    chunk_reader_next(&reader, &track));
        assert_stack(tables, sample_stack(&sample), stacks[i], i == 1);
        assert_int_equal(wait.stack, sample_stack(&sample));
        assert_string_equal(tables_site(tables, track.track)->name, stacks[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_share_their_outer_frames_and_survive_packing),
        cmocka_unit_test(a_cycle_of_parents_reads_as_a_cut_stack),
        cmocka_unit_test(samples_of_both_versions_give_their_sites),
        cmocka_unit_test(a_merge_carries_stacks_and_tracks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
