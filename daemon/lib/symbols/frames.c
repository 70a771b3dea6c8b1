#include "daemon/lib/symbols/frames.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/code_file.h"
#include "daemon/lib/capture/file_writer.h"
#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/probes/plan.h"

#define MAX_VIEWERS 16

typedef struct Extent {
    uint64_t offset;
    uint32_t size;
    char *name;
} Extent;

static void add_extent(GArray *extents, const Binary *binary, CodeRange range, char *name) {
    Extent extent = { .size = MIN(range.size, UINT32_MAX), .name = name };
    if (binary_offset_of(binary, range, &extent.offset))
        g_array_append_val(extents, extent);
    else
        g_free(name);
}

static int compare_extents(const void *a, const void *b) {
    uint64_t first = ((const Extent *)a)->offset, second = ((const Extent *)b)->offset;
    return (first > second) - (first < second);
}

/* A function that has lost its symbol is still one frame, named by its address. */
static GArray *list_extents(const Binary *binary) {
    GArray *extents = g_array_new(false, false, sizeof(Extent));
    const GArray *functions = symbols_functions(binary->symbols);
    for (guint i = 0; i < functions->len; i++) {
        const FunctionSymbol *function = &g_array_index(functions, FunctionSymbol, i);
        if (function->size && symbols_function_at(binary->symbols, function->address) == function)
            add_extent(extents, binary, (CodeRange){ function->address, function->size },
                       binary_function_name(binary, function));
    }
    for (guint i = 0; i < binary->unwind_ranges->len; i++) {
        CodeRange range = g_array_index(binary->unwind_ranges, CodeRange, i);
        const FunctionSymbol *function = symbols_function_at(binary->symbols, range.start);
        if (!function || !function->size)
            add_extent(extents, binary, range, g_strdup_printf("%s+%#" PRIx64, binary->name, range.start));
    }
    g_array_sort(extents, compare_extents);
    return extents;
}

static Pb__CodeFile *describe_file(const Binary *binary) {
    g_autoptr(GArray) extents = list_extents(binary);
    Pb__CodeFile *file = message_new(&pb__code_file__descriptor);
    file->path = g_strdup(binary->path);
    file->inode = binary->inode;
    file->n_offsets = file->n_sizes = file->n_names = extents->len;
    file->offsets = g_new(uint64_t, extents->len);
    file->sizes = g_new(uint32_t, extents->len);
    file->names = g_new(char *, extents->len);
    for (guint i = 0; i < extents->len; i++) {
        const Extent *extent = &g_array_index(extents, Extent, i);
        file->offsets[i] = extent->offset;
        file->sizes[i] = extent->size;
        file->names[i] = extent->name;
    }
    return file;
}

void frames_add_file(Pb__KernelPlan *plan, const Binary *binary) {
    PB_APPEND(plan, files, describe_file(binary));
}

void frames_add_mappings(Pb__TargetProcess *target) {
    g_autoptr(GArray) mappings = procfs_mappings((pid_t)target->row->pid);
    for (guint i = 0; mappings && i < mappings->len; i++) {
        MappedCode *code = &g_array_index(mappings, MappedCode, i);
        Pb__CodeMapping *mapping = PB_APPEND(target, mappings, message_new(&pb__code_mapping__descriptor));
        mapping->start = code->start;
        mapping->size = code->end - code->start;
        mapping->offset = code->offset;
        mapping->inode = code->inode;
        mapping->path = g_steal_pointer(&code->path);
    }
}

typedef struct Naming {
    Tables *tables;
    int64_t end_wall_ns;
    GHashTable *files;          /* Pb__CodeFile or NULL, by inode and path */
    pid_t viewers[MAX_VIEWERS]; /* processes under whose roots a file is looked for */
    size_t n_viewers;
} Naming;

/* An inode's number is soon used again, so a file that has changed since the recording is not trusted. */
static Pb__CodeFile *describe_seen_by(const Naming *naming, pid_t pid, const MappedCode *code) {
    g_autoptr(Binary) binary = binary_new(procfs_open_mapped(pid, code), code->path, pid);
    struct stat status;
    return binary && fstat(binary->fd, &status) == 0 &&
                   status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec <= naming->end_wall_ns
               ? describe_file(binary)
               : NULL;
}

static const Pb__CodeFile *find_file(Naming *naming, const MappedCode *code) {
    g_autofree char *key = g_strdup_printf("%" PRIu64 " %s", code->inode, code->path);
    Pb__CodeFile *file = NULL;
    if (g_hash_table_lookup_extended(naming->files, key, NULL, (void **)&file))
        return file;
    for (size_t i = 0; !file && i < naming->n_viewers; i++)
        file = describe_seen_by(naming, naming->viewers[i], code);
    g_hash_table_insert(naming->files, g_steal_pointer(&key), file);
    return file;
}

static void name_frame(Naming *naming, Site site) {
    char *end;
    uint64_t inode = strtoull(site.detail, &end, 10), offset = strtoull(end, NULL, 10);
    const Pb__CodeFile *file =
        inode ? find_file(naming, &(MappedCode){ .inode = inode, .path = site.file }) : NULL;
    size_t index = file ? code_file_function_at(file, offset) : SIZE_MAX;
    if (index == SIZE_MAX)
        return;
    site.name = file->names[index];
    site.detail = "";
    tables_put_site(naming->tables, &site);
}

static void name_frames(Tables *tables, int64_t end_wall_ns) {
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, message_free);
    Naming naming = { tables, end_wall_ns, files, { getpid() }, 1 };
    for (uint32_t id = 1; id < tables_n_processes(tables) && naming.n_viewers < MAX_VIEWERS; id++)
        if (tables_process(tables, id)->ending == PB__PROCESS__ENDING__RUNNING)
            naming.viewers[naming.n_viewers++] = (pid_t)tables_process(tables, id)->pid;
    for (uint32_t id = 1; id < tables_n_sites(tables); id++)
        if (tables_site(tables, id)->kind == PB__SITE__KIND__FRAME)
            name_frame(&naming, *tables_site(tables, id));
}

void frames_name_in_memory(Capture *capture) {
    Tables *tables = (Tables *)capture_tables(capture);
    int64_t end_wall_ns;
    if (wall_clock_from_capture(tables, capture_summary(capture).end_ns, &end_wall_ns))
        name_frames(tables, end_wall_ns);
}

bool frames_name_late_files(int capture_fd, GError **error) {
    g_autoptr(Tables) tables = tables_new();
    g_autoptr(FileWriter) writer = file_writer_resume(capture_fd, tables, error);
    if (!writer)
        return false;
    name_frames(tables, INT64_MAX);
    g_autoptr(GBytes) all = tables_pack(tables);
    return file_writer_finish(writer, all, error);
}
