/* Folded stacks: "outer;inner 123" for each call path, with its self time in nanoseconds. */
#include <inttypes.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/export/stacks.h"

/* Samples measure the same time as spans do, so in a capture with both they get a root of their own. */
#define SAMPLES_ROOT "[sampled];"

typedef struct FrameNames {
    const Tables *tables;
    GHashTable *changed; /* Maps a name that had to change to its frame. */
    GHashTable *taken;   /* All of the capture's names, and those frames. It is filled at the first change. */
} FrameNames;

/* flamegraph.pl reads a number after a frame's last space as a second count, and "_[k]" as a colour. */
static void protect_end(GString *frame) {
    char *space = strrchr(frame->str, ' ');
    if (space && !space[1 + strspn(space + 1, G_CSET_DIGITS ".")])
        *space = '_';
    const char *end = frame->str + frame->len;
    if (frame->len >= 4 && end[-4] == '_' && end[-3] == '[' && end[-1] == ']')
        g_string_append_c(frame, '_');
}

/*
 * The format has no escapes. A ';' divides frames, a line break ends the stack, a '#' starts a comment, and
 * readers trim spaces.
 */
static GString *make_frame(const char *name) {
    GString *frame = g_string_new(!*name || *name == '#' ? "_" : "");
    for (; *name; name++)
        g_string_append_c(frame, g_ascii_iscntrl(*name) ? ' ' : *name);
    g_strdelimit(frame->str, ";", ':');
    if (*frame->str == ' ')
        *frame->str = '_';
    protect_end(frame);
    return frame;
}

/* A frame that would read as another name gets a number, so that two names stay two. */
static const char *frame_of(FrameNames *names, const char *name) {
    const char *known = g_hash_table_lookup(names->changed, name);
    if (known)
        return known;
    g_autoptr(GString) frame = make_frame(name);
    if (g_str_equal(frame->str, name))
        return name;

    if (g_hash_table_size(names->taken) == 0)
        for (uint32_t id = 0; id < tables_n_sites(names->tables); id++)
            g_hash_table_insert(names->taken, tables_site(names->tables, id)->name, GUINT_TO_POINTER(1));
    /* The table remembers the last number of each frame, so many such names take linear time. */
    char *unique = g_strdup(frame->str);
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(names->taken, frame->str));
    while (g_hash_table_contains(names->taken, unique)) {
        g_free(unique);
        unique = g_strdup_printf("%s (%u)", frame->str, ++number);
    }
    if (number > 0)
        g_hash_table_insert(names->taken, frame->str, GUINT_TO_POINTER(number));
    g_hash_table_insert(names->taken, unique, GUINT_TO_POINTER(1));
    g_hash_table_insert(names->changed, (char *)name, unique);
    return unique;
}

static bool write_folded(Export *export, GError **error) {
    g_autoptr(Aggregate) aggregate = stacks_collect(export, false, error);
    if (!aggregate)
        return false;

    g_autoptr(GHashTable) changed = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    FrameNames names = { export->tables, changed, taken };
    g_autoptr(GString) path = g_string_new(NULL);
    g_autofree size_t *lengths = g_new0(size_t, limits.stack_depth + 1);
    const Node *root = aggregate->root;
    for (const Node *node = root->first_child; node && !export->output->failed;
         node = node_next(node, root)) {
        g_string_truncate(path, lengths[node->depth - 1]);
        if (node->depth > 1)
            g_string_append_c(path, ';');
        else if (node->kind == NODE_FRAME && aggregate->totals.n_spans > 0)
            g_string_append(path, SAMPLES_ROOT);
        g_string_append(path, frame_of(&names, aggregate_name(aggregate, node)));
        lengths[node->depth] = path->len;

        if (node->tally.self_ns > 0) {
            output_write(export->output, path->str, path->len);
            output_printf(export->output, " %" PRId64 "\n", node->tally.self_ns);
        }
    }
    return true;
}

const Exporter exporter_folded = {
    .name = "folded",
    .write = write_folded,
};
