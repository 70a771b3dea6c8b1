#include "daemon/lib/perf/samples.h"

#include <inttypes.h>

#include "daemon/lib/capture/code_file.h"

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

static CodeFile *code_file_of(PerfDecoder *decoder, const char *path, uint64_t inode) {
    int length = (int)(strlen(path) - (g_str_has_suffix(path, DELETED_MARK) ? strlen(DELETED_MARK) : 0));
    g_autofree char *key = g_strdup_printf("%" PRIu64 " %.*s", inode, length, path);
    CodeFile *file = g_hash_table_lookup(decoder->code_files, key);
    if (file)
        return file;
    file = g_new0(CodeFile, 1);
    file->inode = inode;
    file->path = g_strndup(path, length);
    file->name = g_path_get_basename(file->path);
    decoder->n_bytes += sizeof(CodeFile) + 3 * strlen(key);
    g_hash_table_insert(decoder->code_files, g_steal_pointer(&key), file);
    return file;
}

void perf_samples_init(PerfDecoder *decoder) {
    const Pb__KernelPlan *plan = decoder->plan;
    decoder->code_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_free);
    for (size_t i = 0; i < plan->n_files; i++)
        code_file_of(decoder, plan->files[i]->path, plan->files[i]->inode)->functions = plan->files[i];
}

void perf_samples_forget_sites(PerfDecoder *decoder) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, decoder->code_files);
    for (CodeFile *file; g_hash_table_iter_next(&iterator, NULL, (void **)&file);)
        g_clear_pointer(&file->sites, g_free);
}

void perf_process_add_mapping(PerfDecoder *decoder, PerfProcess *process, const Pb__CodeMapping *given) {
    process->mappings = process->mappings ?: g_array_new(false, false, sizeof(Mapping));
    if (process->mappings->len == MAX_MAPPINGS)
        return;
    Mapping mapping = { given->start, given->size, given->offset,
                        code_file_of(decoder, given->path, given->inode) };
    g_array_append_val(process->mappings, mapping);
    decoder->n_bytes += sizeof(Mapping);
}

/* The kernel reports no unmapping, so a mapping lasts until a later one covers it. */
void perf_process_replace_mapping(PerfDecoder *decoder, PerfProcess *process, const Pb__CodeMapping *given) {
    for (guint i = process->mappings ? process->mappings->len : 0; i-- > 0;) {
        const Mapping *old = &g_array_index(process->mappings, Mapping, i);
        if (old->start >= given->start && old->start + old->size <= given->start + given->size) {
            g_array_remove_index(process->mappings, i);
            decoder->n_bytes -= sizeof(Mapping);
        }
    }
    perf_process_add_mapping(decoder, process, given);
}

void perf_process_copy_mappings(PerfDecoder *decoder, PerfProcess *process, const PerfProcess *parent) {
    process->mappings = parent->mappings ? g_array_copy(parent->mappings) : NULL;
    decoder->n_bytes += process->mappings ? process->mappings->len * sizeof(Mapping) : 0;
}

void perf_process_clear_mappings(PerfDecoder *decoder, PerfProcess *process) {
    decoder->n_bytes -= process->mappings ? process->mappings->len * sizeof(Mapping) : 0;
    g_clear_pointer(&process->mappings, g_array_unref);
}

static const Mapping *mapping_at(const PerfProcess *process, uint64_t address) {
    for (guint i = process->mappings ? process->mappings->len : 0; i-- > 0;) {
        const Mapping *mapping = &g_array_index(process->mappings, Mapping, i);
        if (address - mapping->start < mapping->size)
            return mapping;
    }
    return NULL;
}

static uint32_t intern_frame(Tables *tables, const char *name, const CodeFile *file, const char *detail) {
    Site site = PB__SITE__INIT;
    site.kind = PB__SITE__KIND__FRAME;
    site.name = (char *)name;
    site.detail = (char *)detail;
    site.category = file ? file->name : "";
    site.file = file ? file->path : "";
    return tables_intern_site(tables, &site);
}

static uint32_t frame_in_file(Tables *tables, CodeFile *file, uint64_t offset) {
    /* A mapping with no file has a name such as [vdso], or //anon for the code of a JIT compiler. */
    if (file->path[0] != '/' || file->path[1] == '/')
        return intern_frame(tables, file->path[0] == '[' ? file->path : UNKNOWN_FRAME, NULL, "");
    if (!file->functions) {
        g_autofree char *name = g_strdup_printf("%s+%#" PRIx64, file->name, offset);
        g_autofree char *detail = g_strdup_printf("%" PRIu64 " %" PRIu64, file->inode, offset);
        return intern_frame(tables, name, file, detail);
    }

    size_t n = file->functions->n_names, index = MIN(n, code_file_function_at(file->functions, offset));
    file->sites = file->sites ?: g_new0(uint32_t, n + 1);
    if (!file->sites[index]) {
        g_autofree char *whole = g_strdup_printf("[%s]", file->name);
        file->sites[index] =
            intern_frame(tables, index < n ? file->functions->names[index] : whole, file, "");
    }
    return file->sites[index];
}

/* Lists the frames, innermost first. Code without frame pointers yields garbage, which ends the stack. */
static size_t name_frames(const PerfThread *thread, const PerfRecord *record, uint32_t *sites) {
    Tables *tables = thread->decoder->tables;
    size_t n_sites = 0, n_addresses = 0;
    if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        sites[n_sites++] = intern_frame(tables, KERNEL_FRAME, NULL, "");
    for (size_t i = 1; i < record->n_words && i <= record->words[0] && n_sites < MAX_FRAMES; i++) {
        if (record->words[i] >= (uint64_t)PERF_CONTEXT_MAX)
            continue;
        /* A return address may already belong to the next function. */
        uint64_t address = record->words[i] - (n_addresses++ > 0);
        const Mapping *mapping = mapping_at(thread->process, address);
        if (!mapping)
            break;
        sites[n_sites++] = frame_in_file(tables, mapping->file, address - mapping->start + mapping->offset);
    }
    if (n_sites == 0)
        sites[n_sites++] = intern_frame(tables, UNKNOWN_FRAME, NULL, "");
    return n_sites;
}

void perf_samples_take(PerfThread *thread, const PerfRecord *record) {
    PerfDecoder *decoder = thread->decoder;
    if (!decoder->is_recording || decoder->n_events_left == 0)
        return;

    uint32_t sites[MAX_FRAMES];
    uint8_t packed[MAX_FRAMES * VARINT_MAX_SIZE], *end = packed;
    bool is_kept = filter_keeps_all(decoder->filter);
    for (size_t i = name_frames(thread, record, sites); i-- > 0;) {
        is_kept = is_kept || filter_keeps(decoder->filter, tables_site(decoder->tables, sites[i]));
        end = varint_put(end, sites[i]);
    }
    if (is_kept)
        perf_thread_emit(thread, STREAM_SAMPLES,
                         (Event){ .kind = EVENT_SAMPLE,
                                  .ns = record->ns,
                                  .id = decoder->plan->sample_period_ns,
                                  .value = { VALUE_BYTES, end - packed, .bytes = (const char *)packed } });
}
