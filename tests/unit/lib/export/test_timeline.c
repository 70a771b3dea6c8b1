#include "tests/unit/support/testing.h"

#include <math.h>
#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/export/export.h"
#include "daemon/lib/import/import.h"
#include "daemon/lib/json/json_text.h"
#include "proto/perfetto.pb-c.h"
#include "tests/unit/support/script.h"

static void trace_free(Pf__Trace *trace) {
    pf__trace__free_unpacked(trace, NULL);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pf__Trace, trace_free)

/* Frees the capture. */
static int export_to_file(Capture *capture, char *format) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    int fd = memfd_create("export", MFD_CLOEXEC);
    assert_true(export_run(capture, &(Query){ 0 }, &(ExportOptions){ .format = format }, fd, "export",
                           warnings, NULL));
    capture_free(capture);
    return fd;
}

static GString *contents(int fd) {
    GString *text = g_string_set_size(g_string_new(NULL), lseek(fd, 0, SEEK_END));
    assert_true(read_fully_at(fd, text->str, text->len, 0));
    return text;
}

static Pf__Trace *export_and_decode(Capture *capture) {
    g_auto(Descriptor) fd = export_to_file(capture, "perfetto");
    g_autoptr(GString) bytes = contents(fd);
    Pf__Trace *trace = pf__trace__unpack(NULL, bytes->len, (const uint8_t *)bytes->str);
    assert_non_null(trace);
    assert_int_equal(pf__trace__get_packed_size(trace), bytes->len);
    return trace;
}

static const Pf__Packet *event_packet(const Pf__Trace *trace, size_t number) {
    size_t i = 0;
    for (; !trace->packet[i]->track_event || number-- > 0; i++)
        assert_true(i + 1 < trace->n_packet);
    assert_int_equal(
        trace->packet[i]->base.n_unknown_fields + trace->packet[i]->track_event->base.n_unknown_fields, 0);
    return trace->packet[i];
}

#define N_FILLERS 26000

/* Adds a later thread with so many events that the export uses deltas. */
static Capture *finish_large(Script *script) {
    script_add(script, "thread 2");
    for (int i = 0; i < N_FILLERS; i++)
        script_add(script, "X filler %d %d", 100 + i, 101 + i);
    return script_finish(script);
}

#define FOUR_SPANS "X c/a 5 6; X b 6 133; X c/a 261 20000; X b 20000 5000000000"

TEST(a_small_export_has_whole_timestamps_and_no_clocks) {
    g_autoptr(Pf__Trace) trace = export_and_decode(capture_from_script(FOUR_SPANS));
    const uint64_t times[] = { 5, 6, 6, 133, 261, 20000, 20000, 5000000000 };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        assert_int_equal(event_packet(trace, i)->timestamp, times[i]);
    for (size_t i = 0; i < trace->n_packet; i++)
        assert_true(!trace->packet[i]->clock_snapshot && !trace->packet[i]->has_timestamp_clock_id);
}

TEST(protobuf_c_decodes_the_short_packets) {
    Script *script = script_new();
    script_add(script, FOUR_SPANS);
    g_autoptr(Pf__Trace) trace = export_and_decode(finish_large(script));
    const uint64_t deltas[] = { 5, 1, 0, 127, 128, 19739, 0, 4999980000 };
    for (size_t i = 0; i < G_N_ELEMENTS(deltas); i++) {
        const Pf__Packet *packet = event_packet(trace, i);
        assert_int_equal(packet->timestamp, deltas[i]);
        assert_int_equal(packet->sequence_id, 1);
        assert_int_equal(packet->track_event->type,
                         i % 2 ? PF__TRACK_EVENT__TYPE__SLICE_END : PF__TRACK_EVENT__TYPE__SLICE_BEGIN);
        assert_int_equal(packet->track_event->name_iid, i % 2 ? 0 : 1 + i / 2 % 2);
        assert_int_equal(packet->track_event->n_category_iids, i % 4 == 0);
    }
}

TEST(protobuf_c_decodes_the_long_packets) {
    g_autofree char *long_text = g_strnfill(300, 'x');
    Script *script = script_new();
    script_add(
        script,
        "B a 10; flow-out 11 -1; arg i -5; arg d 0.25; arg b true; arg i %s; E 20; mark m @3; set c 30 -7; set c 31 1.5",
        long_text);
    g_autoptr(Pf__Trace) trace = export_and_decode(finish_large(script));

    const Pf__LegacyEvent *flow = event_packet(trace, 1)->track_event->legacy_event;
    assert_true(flow->phase == 's' && flow->id == UINT64_MAX && flow->bind_to_enclosing);
    Pf__Annotation **args = event_packet(trace, 2)->track_event->annotations;
    assert_int_equal(args[0]->array_values[0]->int_value, -5);
    assert_string_equal(args[0]->array_values[1]->string_value, long_text);
    assert_true(args[1]->double_value == 0.25 && args[2]->bool_value);
    assert_true(event_packet(trace, 3)->timestamp == 3 && event_packet(trace, 3)->has_timestamp_clock_id);
    assert_int_equal(event_packet(trace, 4 + 2 * N_FILLERS)->track_event->counter_value, -7);
    assert_true(event_packet(trace, 5 + 2 * N_FILLERS)->track_event->double_counter_value == 1.5);
}

/* Returns the JSON, having checked that an import of it exports the same. */
static GString *export_json_twice(Capture *capture) {
    int fd = export_to_file(capture, "json");
    GString *first = contents(fd);
    g_auto(Descriptor) again = export_to_file(import_open(fd, "json", NULL), "json");
    g_autoptr(GString) second = contents(again);
    assert_string_equal(first->str, second->str);
    return first;
}

static void assert_holds(const GString *text, const char *piece) {
    if (!strstr(text->str, piece))
        fail_msg("%s is not in %s", piece, text->str);
}

static Capture *snapshot(void) {
    Script *script = script_new();
    script_add(script, "X request 1000 2000; B request 3000; X inner 3000 4000; E 9000");
    Notice notice = PB__NOTICE__INIT;
    notice.kind = PB__NOTICE__KIND__TRIGGER;
    notice.text = "too slow";
    PB_SET(&notice, begin_ns, 3000);
    PB_SET(&notice, end_ns, 9000);
    PB_SET(&notice, thread, 1);
    PB_SET(&notice, site, 1);
    tables_add_notice(script_tables(script), &notice);
    notice.kind = PB__NOTICE__KIND__OUTAGE;
    notice.text = "daemon down";
    notice.has_thread = notice.has_site = notice.thread = notice.site = 0;
    tables_add_notice(script_tables(script), &notice);
    return script_finish(script);
}

TEST(the_offending_span_is_marked) {
    g_autoptr(GString) json = export_json_twice(snapshot());
    assert_holds(json, "\"ts\":2.000},");
    assert_holds(json, "\"ts\":4.000},");
    assert_holds(json, "\"ts\":9.000,\"args\":{\"traced.trigger\":\"too slow\"}}");
    assert_holds(json, "\"name\":\"trigger: too slow\",\"cat\":\"traced\",\"pid\":1,");
    assert_holds(json, "\"name\":\"outage: daemon down\"");

    g_autoptr(Pf__Trace) trace = export_and_decode(snapshot());
    assert_int_equal(event_packet(trace, 4)->track_event->n_annotations, 0);
    assert_string_equal(event_packet(trace, 5)->track_event->annotations[0]->string_value, "too slow");
    assert_true(event_packet(trace, 6)->timestamp == 3000 &&
                event_packet(trace, 6)->track_event->has_track_uuid);
}

TEST(reused_ids_stay_apart) {
    Script *script = script_new();
    script_add(script,
               "process 7 old; X a 1 2; thread 8; X b 3 4; process 9 new; X c 5 6; thread 10; X d 7 8");
    Process process = *tables_process(script_tables(script), 2);
    process.pid = 7;
    PB_SET(&process, inner_pid, 1);
    tables_put_process(script_tables(script), &process);
    Thread thread = *tables_thread(script_tables(script), 2);
    thread.tid = 7;
    tables_put_thread(script_tables(script), &thread);

    g_autoptr(GString) json = export_json_twice(script_finish(script));
    assert_holds(json, "\"a\",\"pid\":7,\"tid\":7,");
    assert_holds(json, "\"b\",\"pid\":7,\"tid\":5000000,");
    assert_holds(json, "\"c\",\"pid\":5000001,\"tid\":9,");
    assert_holds(json, "\"labels\":\"real pid 7, inner pid 1\"");
}

TEST(values_that_json_lacks_become_strings) {
    const Value values[] = { { VALUE_POINTER, .natural = 255 }, { VALUE_BYTES, 2, .bytes = "\0\xff" },
                             { VALUE_JSON, 3, .bytes = "1}}" }, { VALUE_STRING, 3, .bytes = "a\0\xc3" },
                             { VALUE_DOUBLE, .real = 2 },       { VALUE_DOUBLE, .real = 0.1 + 0.2 } };
    Script *script = script_new();
    script_add(script, "B a 1");
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        script_add_event(script, &(Event){ EVENT_ARG, .site = 1, .value = values[i] });
    script_add(script, "E 2");
    g_autoptr(GString) json = export_json_twice(script_finish(script));
    assert_holds(json, "[\"0xff\",\"00ff\",\"1}}\",\"a\\u0000\uFFFD\",2.0,0.30000000000000004]");
}

TEST(doubles_read_back_exactly) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < 20000; i++) {
        double digits = i % 2 ? g_rand_double_range(random, -1, 1) : g_rand_int_range(random, -999, 1000);
        double value = digits * pow(10, g_rand_int_range(random, -25, 25));
        json_append_value(g_string_truncate(text, 0), &(Value){ VALUE_DOUBLE, .real = value });
        assert_true(json_is_valid(text->str, text->len) && g_ascii_strtod(text->str, NULL) == value);
        assert_in_range(strcspn(strchr(text->str, '.') + 1, "e"), 1, 18);
    }
}

TEST(many_explicit_times_in_any_order_need_no_lane) {
    for (int step = -10; step <= 10; step += 20) {
        Script *script = script_new();
        for (int i = 0; i < 10000; i++)
            script_add(script, "X a @%d @%d", 200000 + i * step, 200005 + i * step);
        g_autoptr(GString) json = export_json_twice(script_finish(script));
        assert_null(strstr(json->str, "more spans"));
    }
}

TEST(a_hundred_thousand_levels_survive_import) {
    Script *script = script_new();
    for (int i = 0; i < 200000; i++)
        script_add(script, i < 100000 ? "B a %d" : "E %d", i);
    g_string_free(export_json_twice(script_finish(script)), true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_export_has_whole_timestamps_and_no_clocks),
        cmocka_unit_test(protobuf_c_decodes_the_short_packets),
        cmocka_unit_test(protobuf_c_decodes_the_long_packets),
        cmocka_unit_test(the_offending_span_is_marked),
        cmocka_unit_test(reused_ids_stay_apart),
        cmocka_unit_test(values_that_json_lacks_become_strings),
        cmocka_unit_test(doubles_read_back_exactly),
        cmocka_unit_test(many_explicit_times_in_any_order_need_no_lane),
        cmocka_unit_test(a_hundred_thousand_levels_survive_import),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
