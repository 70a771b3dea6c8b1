/*
 * Interned ids follow the capture's: a row's id times two. A sample of format 1.0 has no rows for its frames
 * and its stack, so those get odd ids.
 */
#include "daemon/lib/export/perfetto_stacks.h"

struct PerfettoStacks {
    const Tables *tables;
    PacketWriter *write;
    void *context;
    GHashTable *mappings, *frames, *stacks; /* These are the sets of ids that have been written. */
    uint64_t n_unlisted_stacks;
};

PerfettoStacks *perfetto_stacks_new(const Tables *tables, PacketWriter *write, void *context) {
    PerfettoStacks *stacks = g_new(PerfettoStacks, 1);
    *stacks = (PerfettoStacks){ tables,
                                write,
                                context,
                                g_hash_table_new(NULL, NULL),
                                g_hash_table_new(NULL, NULL),
                                g_hash_table_new(NULL, NULL) };
    return stacks;
}

void perfetto_stacks_free(PerfettoStacks *stacks) {
    g_hash_table_unref(stacks->mappings);
    g_hash_table_unref(stacks->frames);
    g_hash_table_unref(stacks->stacks);
    g_free(stacks);
}

static void write_data(PerfettoStacks *stacks, Pf__InternedData *data) {
    Pf__Packet packet = PF__PACKET__INIT;
    packet.interned_data = data;
    stacks->write(stacks->context, &packet);
}

static Pf__InternedText text_row(uint64_t iid, const char *text) {
    Pf__InternedText row = PF__INTERNED_TEXT__INIT;
    row.iid = iid;
    row.text = (char *)text;
    return row;
}

/* Frames that lie in no file, such as Python's, share the capture's row 0. */
static uint64_t intern_mapping(PerfettoStacks *stacks, const MappedFile *file) {
    uint64_t iid = (uint64_t)file->id + 1;
    if (!g_hash_table_add(stacks->mappings, GSIZE_TO_POINTER(iid)))
        return iid;
    /* Perfetto puts a slash before the path itself. */
    const char *whole_path = file->path ?: "";
    Pf__InternedText path = text_row(iid, whole_path + (whole_path[0] == '/'));
    uint8_t bytes[64];
    Pf__InternedBytes build_id = PF__INTERNED_BYTES__INIT;
    build_id.iid = iid;
    build_id.bytes.data = bytes;
    for (const char *at = file->build_id; at && at[0] && at[1] && build_id.bytes.len < sizeof(bytes); at += 2)
        bytes[build_id.bytes.len++] =
            (g_ascii_xdigit_value(at[0]) & 15) << 4 | (g_ascii_xdigit_value(at[1]) & 15);

    Pf__Mapping mapping = PF__MAPPING__INIT;
    mapping.iid = mapping.build_id_iid = mapping.path_iid = iid;
    Pf__InternedData data = PF__INTERNED_DATA__INIT;
    data.mappings = (Pf__Mapping *[]){ &mapping };
    data.mapping_paths = (Pf__InternedText *[]){ &path };
    data.build_ids = (Pf__InternedBytes *[]){ &build_id };
    data.n_mappings = data.n_mapping_paths = data.n_build_ids = 1;
    write_data(stacks, &data);
    return iid;
}

static uint64_t intern_frame(PerfettoStacks *stacks, uint32_t id, uint32_t site) {
    uint64_t iid = id ? 2 * (uint64_t)id : 2 * (uint64_t)site + 1;
    if (!g_hash_table_add(stacks->frames, GSIZE_TO_POINTER(iid)))
        return iid;
    const StackFrame *row = tables_frame(stacks->tables, id);
    Pf__InternedText name = text_row(iid, tables_site(stacks->tables, site)->name),
                     file = text_row(iid, row->file);
    Pf__Frame frame = PF__FRAME__INIT;
    frame.iid = frame.function_name_iid = iid;
    frame.mapping_iid = intern_mapping(stacks, tables_mapping(stacks->tables, row->mapping));
    frame.offset = row->offset;
    frame.has_source_path_iid = frame.has_line = *row->file != '\0';
    frame.source_path_iid = iid;
    frame.line = row->line;
    Pf__InternedData data = PF__INTERNED_DATA__INIT;
    data.frames = (Pf__Frame *[]){ &frame };
    data.function_names = (Pf__InternedText *[]){ &name };
    data.source_paths = (Pf__InternedText *[]){ &file };
    data.n_frames = data.n_function_names = 1;
    data.n_source_paths = frame.has_line;
    write_data(stacks, &data);
    return iid;
}

uint64_t perfetto_stacks_intern(PerfettoStacks *stacks, const StackSample *sample) {
    Pf__Callstack callstack = PF__CALLSTACK__INIT;
    callstack.iid = sample->stack ? 2 * (uint64_t)sample->stack : 2 * stacks->n_unlisted_stacks++ + 1;
    if (sample->stack && !g_hash_table_add(stacks->stacks, GSIZE_TO_POINTER(callstack.iid)))
        return callstack.iid;
    g_autofree uint64_t *frames = callstack.frame_iids = g_new(uint64_t, sample->n_frames);
    for (; callstack.n_frame_iids < sample->n_frames; callstack.n_frame_iids++)
        frames[callstack.n_frame_iids] = intern_frame(stacks, sample->frames[callstack.n_frame_iids],
                                                      sample->sites[callstack.n_frame_iids]);
    Pf__InternedData data = PF__INTERNED_DATA__INIT;
    data.callstacks = (Pf__Callstack *[]){ &callstack };
    data.n_callstacks = 1;
    write_data(stacks, &data);
    return callstack.iid;
}
