/* Sampled stacks: addresses to mappings, and offsets in files to the names that tracedctl sent. */
#include <inttypes.h>

#include "daemon/lib/capture/code_file.h"
#include "daemon/source/kernel/sources.h"

#define DELETED_MARK " (deleted)"
#define KERNEL_FRAME "[kernel]"
#define UNKNOWN_FRAME "[unknown]"
#define MAX_MAPPINGS 4096 /* of code, in a process */
#define MAX_FRAMES 256

typedef struct CodeFile {
    char *path, *name;
    uint64_t inode;
    const Pb__CodeFile *functions; /* NULL if the plan has none for it */
    uint32_t *sites;               /* by function; NULL or 0 until needed */
} CodeFile;

typedef struct Mapping {
    uint64_t start, size, offset;
    CodeFile *file;
} Mapping;

static void code_file_free(void *pointer) {
    CodeFile *file = pointer;
    g_free(file->path);
    g_free(file->name);
    g_free(file->sites);
    g_free(file);
}

static CodeFile *code_file_of(Kernel *kernel, const char *path, uint64_t inode) {
    int length = (int)(strlen(path) - (g_str_has_suffix(path, DELETED_MARK) ? strlen(DELETED_MARK) : 0));
    g_autofree char *key = g_strdup_printf("%" PRIu64 " %.*s", inode, length, path);
    CodeFile *file = g_hash_table_lookup(kernel->code_files, key);
    if (file)
        return file;
    file = g_new0(CodeFile, 1);
    file->inode = inode;
    file->path = g_strndup(path, length);
    file->name = g_path_get_basename(file->path);
    kernel->n_bytes += sizeof(CodeFile) + 3 * strlen(key);
    g_hash_table_insert(kernel->code_files, g_steal_pointer(&key), file);
    return file;
}

void samples_init(Kernel *kernel) {
    const Pb__KernelPlan *plan = kernel->feed.plan;
    kernel->code_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_free);
    for (size_t i = 0; i < plan->n_files; i++)
        code_file_of(kernel, plan->files[i]->path, plan->files[i]->inode)->functions = plan->files[i];
}

void samples_forget_sites(Kernel *kernel) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, kernel->code_files);
    for (CodeFile *file; g_hash_table_iter_next(&iterator, NULL, (void **)&file);)
        g_clear_pointer(&file->sites, g_free);
}

void image_add_mapping(Kernel *kernel, Image *image, const Pb__CodeMapping *given) {
    image->mappings = image->mappings ?: g_array_new(false, false, sizeof(Mapping));
    if (image->mappings->len == MAX_MAPPINGS)
        return;
    Mapping mapping = { given->start, given->size, given->offset,
                        code_file_of(kernel, given->path, given->inode) };
    g_array_append_val(image->mappings, mapping);
    kernel->n_bytes += sizeof(Mapping);
}

/* The kernel reports no unmapping, so a mapping lasts until a later one covers it. */
void image_replace_mapping(Kernel *kernel, Image *image, const Pb__CodeMapping *given) {
    for (guint i = image->mappings ? image->mappings->len : 0; i-- > 0;) {
        const Mapping *old = &g_array_index(image->mappings, Mapping, i);
        if (old->start >= given->start && old->start + old->size <= given->start + given->size) {
            g_array_remove_index(image->mappings, i);
            kernel->n_bytes -= sizeof(Mapping);
        }
    }
    image_add_mapping(kernel, image, given);
}

void image_copy_mappings(Kernel *kernel, Image *image, const Image *parent) {
    image->mappings = parent->mappings ? g_array_copy(parent->mappings) : NULL;
    kernel->n_bytes += image->mappings ? image->mappings->len * sizeof(Mapping) : 0;
}

void image_clear_mappings(Kernel *kernel, Image *image) {
    kernel->n_bytes -= image->mappings ? image->mappings->len * sizeof(Mapping) : 0;
    g_clear_pointer(&image->mappings, g_array_unref);
}

static const Mapping *mapping_at(const Image *image, uint64_t address) {
    for (guint i = image->mappings ? image->mappings->len : 0; i-- > 0;) {
        const Mapping *mapping = &g_array_index(image->mappings, Mapping, i);
        if (address - mapping->start < mapping->size)
            return mapping;
    }
    return NULL;
}

static uint32_t intern_frame(Session *session, const char *name, const CodeFile *file, const char *detail) {
    Site site = PB__SITE__INIT;
    site.kind = PB__SITE__KIND__FRAME;
    site.name = (char *)name;
    site.detail = (char *)detail;
    site.category = file ? file->name : "";
    site.file = file ? file->path : "";
    uint32_t id = tables_intern_site(session->tables, &site);
    session_count_names(session);
    return id;
}

static uint32_t frame_in_file(Session *session, CodeFile *file, uint64_t offset) {
    /* Such as [vdso], or //anon for the code of a JIT compiler. */
    if (file->path[0] != '/' || file->path[1] == '/')
        return intern_frame(session, file->path[0] == '[' ? file->path : UNKNOWN_FRAME, NULL, "");
    if (!file->functions) {
        g_autofree char *name = g_strdup_printf("%s+%#" PRIx64, file->name, offset);
        g_autofree char *detail = g_strdup_printf("%" PRIu64 " %" PRIu64, file->inode, offset);
        return intern_frame(session, name, file, detail);
    }

    size_t n = file->functions->n_names, index = MIN(n, code_file_function_at(file->functions, offset));
    file->sites = file->sites ?: g_new0(uint32_t, n + 1);
    if (!file->sites[index]) {
        g_autofree char *whole = g_strdup_printf("[%s]", file->name);
        file->sites[index] =
            intern_frame(session, index < n ? file->functions->names[index] : whole, file, "");
    }
    return file->sites[index];
}

/* Innermost first. Code without frame pointers yields garbage, which ends the stack. */
static size_t name_frames(const Task *task, const PerfRecord *record, uint32_t *sites) {
    Session *session = task->kernel->session;
    size_t n_sites = 0, n_addresses = 0;
    if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        sites[n_sites++] = intern_frame(session, KERNEL_FRAME, NULL, "");
    for (size_t i = 1; i < record->n_words && i <= record->words[0] && n_sites < MAX_FRAMES; i++) {
        if (record->words[i] >= (uint64_t)PERF_CONTEXT_MAX)
            continue;
        /* A return address may already belong to the next function. */
        uint64_t address = record->words[i] - (n_addresses++ > 0);
        const Mapping *mapping = mapping_at(task->image, address);
        if (!mapping)
            break;
        sites[n_sites++] = frame_in_file(session, mapping->file, address - mapping->start + mapping->offset);
    }
    if (n_sites == 0)
        sites[n_sites++] = intern_frame(session, UNKNOWN_FRAME, NULL, "");
    return n_sites;
}

void samples_take(Task *task, const PerfRecord *record) {
    Kernel *kernel = task->kernel;
    Session *session = kernel->session;
    if (!kernel->is_recording || session->n_events_left == 0)
        return;

    uint32_t sites[MAX_FRAMES];
    uint8_t packed[MAX_FRAMES * VARINT_MAX_SIZE], *end = packed;
    bool is_kept = filter_keeps_all(session->filter);
    for (size_t i = name_frames(task, record, sites); i-- > 0;) {
        is_kept = is_kept || filter_keeps(session->filter, tables_site(session->tables, sites[i]));
        end = varint_put(end, sites[i]);
    }
    if (is_kept)
        task_emit(task, STREAM_SAMPLES,
                  (Event){ .kind = EVENT_SAMPLE,
                           .ns = record->ns,
                           .id = kernel->feed.plan->sample_period_ns,
                           .value = { VALUE_BYTES, end - packed, .bytes = (const char *)packed } });
}
