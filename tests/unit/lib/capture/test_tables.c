/* Tables: rows are interned, survive packing and copying, and may be forgotten. */
#include "tests/unit/support/testing.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/capture/sweep.h"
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
        Event sample = { 0 }, wait = { 0 }, track = { 0 };
        assert_true(chunk_reader_init(&reader, chunk, UINT32_MAX, NULL) &&
                    chunk_reader_next(&reader, &sample) && chunk_reader_next(&reader, &wait) &&
                    chunk_reader_next(&reader, &track));
        assert_stack(tables, sample_stack(&sample), stacks[i], i == 1);
        assert_int_equal(wait.stack, sample_stack(&sample));
        assert_string_equal(tables_site(tables, track.track)->name, stacks[i]);
    }
}

TEST(names_that_differ_in_invalid_bytes_stay_two) {
    g_autoptr(Tables) tables = tables_new();
    uint32_t first = add_site(tables, PB__SITE__KIND__SPAN, "n\xf6", 1),
             second = add_site(tables, PB__SITE__KIND__SPAN, "n\xfc", 1);
    assert_string_equal(tables_site(tables, first)->name, "n\uFFFD");
    assert_string_equal(tables_site(tables, second)->name, "n\\374");
    assert_int_equal(tables_name_id(tables, add_site(tables, PB__SITE__KIND__SPAN, "n\xf6", 2)), first);
    assert_int_equal(add_site(tables, PB__SITE__KIND__SPAN, "n\xfc", 1), second);
}

static void mark_events(Tables *tables, const Event *events, size_t n_events) {
    g_autoptr(Chunk) chunk = NULL;
    g_autofree ChunkWriter *writer = g_new(ChunkWriter, 1);
    chunk_writer_init(writer, 1, STREAM_CLIENT, chunk_keep, &chunk);
    for (size_t i = 0; i < n_events; i++)
        chunk_writer_add(writer, &events[i]);
    chunk_writer_flush(writer);
    sweep_mark_chunk(tables, &chunk->info, chunk->data, chunk->size);
}

static void add_base(Tables *tables, uint32_t process, uint32_t site) {
    Pb__CounterBase base = PB__COUNTER_BASE__INIT;
    base.process = process;
    base.site = site;
    tables_put_counter_base(tables, &base);
}

TEST(a_sweep_keeps_what_is_in_use_and_nothing_else) {
    g_autoptr(Tables) tables = tables_new();
    Process row = PB__PROCESS__INIT;
    uint32_t process = tables_put_process(tables, &row);
    uint32_t first = add_site(tables, PB__SITE__KIND__COUNTER, "used", 1),
             twin = add_site(tables, PB__SITE__KIND__COUNTER, "used", 2);
    uint32_t unused = add_site(tables, PB__SITE__KIND__COUNTER, "unused", 1),
             late = add_site(tables, PB__SITE__KIND__SPAN, "late", 1);
    uint32_t stack = add_stack(tables, "abc", false);
    add_stack(tables, "abd", false);
    add_base(tables, process, first);
    add_base(tables, process, unused);

    sweep_begin(tables);
    mark_events(tables, (Event[]){ { EVENT_COUNTER_ADD, false, twin }, { EVENT_WAIT, .stack = stack } }, 2);
    assert_int_equal(add_site(tables, PB__SITE__KIND__SPAN, "late", 1), late);
    assert_int_equal(sweep_finish(tables), 4); /* "unused", and the site, frame and stack of "d" */

    assert_stack(tables, stack, "abc", false);
    assert_int_equal(tables_name_id(tables, twin), first);
    assert_int_equal(tables_site(tables, late)->id, late);
    assert_int_equal(tables_counter_bases(tables)->len, 1);
    assert_int_equal(add_site(tables, PB__SITE__KIND__SPAN, "new", 1), unused);
}

/* The second tables are a live reader's, which hears of new rows and never of forgotten ones. */
TEST(endless_names_and_stacks_take_bounded_room) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Tables) tables = tables_new(), live = tables_new();
    char letters[2][6] = { "" };
    uint32_t stacks[2] = { 0 };
    for (int round = 0; round < 2000; round++) {
        for (int i = 0; i < 5; i++)
            letters[round % 2][i] = (char)g_rand_int_range(random, 'a', 'k');
        stacks[round % 2] = add_stack(tables, letters[round % 2], false);
        g_autofree char *name = g_strdup_printf("GET /%d", round / 3);
        uint32_t site = add_site(tables, PB__SITE__KIND__SPAN, name, round);
        send_changes(tables, live);

        sweep_begin(tables);
        sweep_mark_site(tables, site);
        for (int i = 0; i < 2; i++)
            sweep_mark_stack(tables, stacks[i]);
        sweep_finish(tables);

        for (int i = 0; i < 2; i++) {
            assert_stack(tables, stacks[i], letters[i], false);
            assert_stack(live, stacks[i], letters[i], false);
        }
        assert_string_equal(tables_site(live, tables_name_id(live, site))->name, name);
        assert_in_range(tables_n_sites(tables) + tables_n_frames(tables) + tables_n_stacks(tables), 1, 45);
    }
    sweep_begin(tables);
    sweep_finish(tables);
    assert_int_equal(tables_size(tables), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_share_their_outer_frames_and_survive_packing),
        cmocka_unit_test(a_cycle_of_parents_reads_as_a_cut_stack),
        cmocka_unit_test(samples_of_both_versions_give_their_sites),
        cmocka_unit_test(a_merge_carries_stacks_and_tracks),
        cmocka_unit_test(names_that_differ_in_invalid_bytes_stay_two),
        cmocka_unit_test(a_sweep_keeps_what_is_in_use_and_nothing_else),
        cmocka_unit_test(endless_names_and_stacks_take_bounded_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
