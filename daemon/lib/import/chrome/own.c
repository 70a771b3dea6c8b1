/* What our own export adds to the format (own_json.h), read back so that nothing of the capture is lost. */
#include <yajl/yajl_tree.h>

#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/numbers.h"
#include "daemon/lib/json/json_text.h"
#include "daemon/lib/json/own_json.h"

#define MAX_ROW_DEPTH 2
#define MAX_META_ROWS 4096

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(yajl_val, yajl_tree_free, NULL)

static const char *arg_text(const RawEvent *event, const char *key) {
    return token_text(event, import_find_arg(event, key));
}

static uint64_t arg_number(const RawEvent *event, const char *key) {
    return g_ascii_strtoull(arg_text(event, key), NULL, 10);
}

static void adopt_process(Import *import, const char *pid, Process **row) {
    RosterProcess *process = roster_process(import->roster, pid);
    Process *old = process->row;
    (*row)->id = old->id;
    process->row = *row;
    *row = old;
}

static void adopt_thread(RosterThread *thread, Thread **row) {
    Thread *old = thread->row;
    (*row)->id = old->id;
    (*row)->process = old->process;
    (*row)->has_streams = old->has_streams;
    (*row)->streams = old->streams;
    thread->row = *row;
    *row = old;
}

static void declare_lane(Import *import, const RawEvent *event, const char *pid, const char *tid) {
    const char *role = arg_text(event, OWN_LANE);
    RosterThread *lane = roster_thread(import->roster, pid, tid);
    lane->owner = roster_thread(import->roster, pid, arg_text(event, OWN_OWNER));
    lane->role = g_str_equal(role, OWN_LANE_GAPS)      ? LANE_GAPS
                 : g_str_equal(role, OWN_LANE_STATES)  ? LANE_STATES
                 : g_str_equal(role, OWN_LANE_SAMPLES) ? LANE_SAMPLES
                                                       : LANE_SPANS;
}

static const ProtobufCMessageDescriptor *row_type(const char *kind) {
    const struct {
        const char *kind;
        const ProtobufCMessageDescriptor *type;
    } rows[] = {
        { OWN_SITE, &pb__site__descriptor },          { "thread_name", &pb__thread__descriptor },
        { "process_name", &pb__process__descriptor }, { OWN_CAPTURE, &pb__about__descriptor },
        { OWN_META, &pb__meta__descriptor },          { OWN_CLOCK, &pb__clock_pairing__descriptor },
        { OWN_NOTICE, &pb__notice__descriptor },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (g_str_equal(kind, rows[i].kind))
            return rows[i].type;
    return NULL;
}

static void add_notice(Import *import, Notice *notice, const RosterThread *thread) {
    if (thread)
        PB_SET(notice, thread, thread->row->id);
    tables_add_notice(import->tables, notice);
}

static void add_row(Import *import, const RawEvent *event, const char *pid, const char *tid,
                    ProtobufCMessage *row) {
    const ProtobufCMessageDescriptor *type = row->descriptor;
    if (type == &pb__site__descriptor) {
        g_hash_table_add(import->own_sites, row);
        return;
    }

    Process *process = (Process *)row;
    Thread *thread = (Thread *)row;
    if (type == &pb__process__descriptor) {
        adopt_process(import, pid, &process);
        row = &process->base;
    } else if (type == &pb__thread__descriptor) {
        adopt_thread(roster_thread(import->roster, pid, tid), &thread);
        row = &thread->base;
    } else if (type == &pb__about__descriptor) {
        tables_put_about(import->tables, (Pb__About *)row);
    } else if (type == &pb__clock_pairing__descriptor) {
        tables_add_clock(import->tables, (Pb__ClockPairing *)row);
    } else if (type == &pb__notice__descriptor) {
        add_notice(import, (Notice *)row,
                   event->fields[FIELD_TID].type != TOKEN_ABSENT ? roster_thread(import->roster, pid, tid)
                                                                 : NULL);
    } else if (tables_meta(import->tables)->len < MAX_META_ROWS) {
        tables_put_meta(import->tables, ((Pb__Meta *)row)->key, ((Pb__Meta *)row)->value);
    }
    protobuf_c_message_free_unpacked(row, NULL);
}

/* An export in a later version is read as any other Chrome JSON. */
void import_own_metadata(Import *import, const RawEvent *event, const char *pid, const char *tid) {
    const char *kind = field_text(event, FIELD_NAME);
    if (g_str_equal(kind, OWN_CAPTURE) && arg_number(event, OWN_VERSION) == OWN_JSON_VERSION) {
        import->own = true;
        import->origin_ns = time_clamp((int64_t)arg_number(event, OWN_ORIGIN));
    }
    if (!import->own)
        return;

    const Token *row = import_find_arg(event, OWN_ROW);
    if (import_find_arg(event, OWN_LANE)->type != TOKEN_ABSENT)
        declare_lane(import, event, pid, tid);
    else if (row->type == TOKEN_JSON && row->depth <= MAX_ROW_DEPTH && row_type(kind))
        add_row(import, event, pid, tid, json_parse_row(row_type(kind), token_text(event, row), row->size));
}

/* NULL unless it is a list of scalars. yajl's trees would end a string at a zero byte. */
static yajl_val parse_list(const RawEvent *event, const Token *token) {
    const char *text = token_text(event, token);
    bool flat = token->type == TOKEN_JSON && token->depth == 1 && *text == '[' && !strstr(text, "\\u0000");
    return flat ? yajl_tree_parse(text, NULL, 0) : NULL;
}

static Value element_value(yajl_val element) {
    Value value = { VALUE_BOOL, .natural = YAJL_IS_TRUE(element) };
    if (YAJL_IS_NUMBER(element))
        parse_number(element->u.number.r, &value);
    else if (YAJL_IS_STRING(element))
        value = (Value){ VALUE_STRING, strlen(element->u.string), .bytes = element->u.string };
    else if (YAJL_IS_NULL(element))
        value = (Value){ VALUE_JSON, strlen("null"), .bytes = "null" };
    return value;
}

bool import_own_array(Import *import, const char *key, const RawEvent *event, const Token *token) {
    g_auto(yajl_val) list = parse_list(event, token);
    if (!list || list->u.array.len < 2)
        return false;
    for (size_t i = 0; i < list->u.array.len; i++) {
        Value value = element_value(list->u.array.values[i]);
        import_pack_arg(import, key, &value);
    }
    return true;
}

static void add_counted(Import *import, RosterThread *thread, Item item, EventKind kind, uint64_t id,
                        uint64_t count) {
    item.event = kind;
    item.number = id;
    args_pack(import->packed, 0, &(Value){ VALUE_UINT, .natural = count });
    import_add(import, thread, &item, ORDER_AS_WRITTEN);
}

static void add_state(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    const char *const names[] = { OWN_STATE_NAMES };
    ThreadState state = THREAD_RUNNING;
    while (state < THREAD_STATE_UNKNOWN && !g_str_equal(names[state], field_text(event, FIELD_NAME)))
        state++;
    add_counted(import, thread, item, EVENT_STATE, state, 0);
}

static void append_frame(GString *stack, uint32_t site) {
    uint8_t bytes[VARINT_MAX_SIZE];
    g_string_append_len(stack, (const char *)bytes, varint_put(bytes, site) - bytes);
}

/* The event itself names the last frame, whose kind comes from its metadata as any mark's does. */
static void add_sample(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    const Token *frames = import_find_arg(event, OWN_STACK);
    g_auto(yajl_val) list = parse_list(event, frames);
    g_autoptr(GString) stack = g_string_new(NULL);
    for (size_t i = 0;
         list && i + 1 < list->u.array.len && stack->len < CHUNK_MAX_BYTES - 2 * VARINT_MAX_SIZE; i++)
        append_frame(stack, import_site(import, PB__SITE__KIND__FRAME,
                                        YAJL_GET_STRING(list->u.array.values[i]) ?: "", ""));
    if (frames->type != TOKEN_ABSENT)
        append_frame(stack, import_site(import, PB__SITE__KIND__MARK, field_text(event, FIELD_NAME),
                                        field_text(event, FIELD_CAT)));

    item.event = EVENT_SAMPLE;
    item.number = arg_number(event, OWN_LENGTH);
    args_pack(import->packed, 0, &(Value){ VALUE_BYTES, stack->len, .bytes = stack->str });
    import_add(import, thread, &item, ORDER_AS_WRITTEN);
}

bool import_own_event(Import *import, const RawEvent *event, RosterThread *lane, Item item) {
    char phase = *field_text(event, FIELD_PH);
    if (field_is_true(event, FIELD_DERIVED))
        return true;

    if (lane->role == LANE_STATES)
        add_state(import, event, lane->owner, item);
    else if (lane->role == LANE_SAMPLES)
        add_sample(import, event, lane->owner, item);
    else if (lane->role == LANE_GAPS && phase == 'B')
        add_counted(import, lane->owner, item, EVENT_GAP, arg_number(event, OWN_LENGTH),
                    arg_number(event, OWN_LOST));
    else if (phase == 'E' && import_find_arg(event, OWN_BUDGET)->type != TOKEN_ABSENT)
        add_counted(import, lane->owner, item, EVENT_TICK, arg_number(event, OWN_BUDGET),
                    arg_number(event, OWN_EVERY));
    return lane->role != LANE_SPANS;
}
