/* Folded stacks: "outer;inner 123" for each call path, with its self time in nanoseconds. */
#include <inttypes.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/export/stacks.h"

/* Samples measure the same time as spans do, so in a capture with both they get a root of their own. */
#define SAMPLES_ROOT "[sampled];"

/* The format has no escapes: ';' divides frames, a line break ends the stack, and '#' starts a comment. */
static void append_frame(GString *path, const char *name) {
    if (!*name || (path->len == 0 && *name == '#'))
        g_string_append_c(path, '_');
    for (; *name; name++)
        g_string_append_c(path, *name == ';' ? ':' : g_ascii_iscntrl(*name) ? ' ' : *name);
}

static bool write_folded(Export *export, GError **error) {
    g_autoptr(Aggregate) aggregate = stacks_collect(export, false, error);
    if (!aggregate)
        return false;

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
        append_frame(path, aggregate_name(aggregate, node));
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
