#include "daemon/sink/flight/snapshot_set.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/file_job.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/flight/window_writer.h"

#define INDEX_SUFFIX ".index"
#define INDEX_COST 4096

static char *snapshots_folder(const SnapshotSets *sets) {
    return g_build_filename(sets->runtime->settings.state_dir, "snapshots", NULL);
}

static void snapshot_free(void *pointer) {
    Snapshot *snapshot = pointer;
    g_free(snapshot->source);
    g_free(snapshot->reason);
    g_free(snapshot->cause);
    g_free(snapshot);
}

static SnapshotSet *snapshot_set_new(SnapshotSets *sets, uid_t owner, const char *name) {
    SnapshotSet *set = g_new(SnapshotSet, 1);
    *set = (SnapshotSet){
        .runtime = sets->runtime,
        .owner = owner,
        .name = g_strdup(name),
        .folder_fd = -1,
        .snapshots = g_ptr_array_new_with_free_func(snapshot_free),
        .charge = charge_open(sets->runtime->quotas, owner, RESOURCE_STORED_BYTES),
        .waiters = g_ptr_array_new(),
    };
    g_queue_push_tail(&sets->all, set);
    return set;
}

static void snapshot_set_free(void *pointer) {
    SnapshotSet *set = pointer;
    if (set->folder_fd >= 0)
        close(set->folder_fd);
    charge_refund(&set->charge);
    g_ptr_array_unref(set->snapshots);
    g_ptr_array_unref(set->waiters);
    g_free(set->name);
    g_free(set->prefix);
    g_free(set->shown_prefix);
    g_free(set);
}

void snapshot_sets_clear(SnapshotSets *sets) {
    g_queue_clear_full(&sets->all, snapshot_set_free);
}

SnapshotSet *snapshot_sets_find(SnapshotSets *sets, uid_t owner, const char *name) {
    for (GList *link = sets->all.head; link; link = link->next) {
        SnapshotSet *set = link->data;
        if (set->owner == owner && g_str_equal(set->name, name))
            return set;
    }
    return NULL;
}

bool snapshot_sets_hold(SnapshotSets *sets, uid_t owner, const char *name) {
    const SnapshotSet *set = snapshot_sets_find(sets, owner, name);
    return set && set->snapshots->len > 0;
}

static unsigned count_sets(const SnapshotSets *sets, uid_t owner) {
    unsigned n = 0;
    for (const GList *link = sets->all.head; link; link = link->next)
        n += ((const SnapshotSet *)link->data)->owner == owner;
    return n;
}

static SnapshotSet *find_or_add(SnapshotSets *sets, uid_t owner, const char *name) {
    SnapshotSet *set = snapshot_sets_find(sets, owner, name);
    if (set)
        return set;
    g_autofree char *folder = snapshots_folder(sets);
    set = snapshot_set_new(sets, owner, name);
    set->prefix = g_strdup_printf("%s/%u-%s", folder, owner, name);
    return set;
}

SnapshotSet *snapshot_sets_get(SnapshotSets *sets, uid_t owner, const char *name, GError **error) {
    SnapshotSet *set = snapshot_sets_find(sets, owner, name);
    if (set)
        return set;
    if (!sets->runtime->settings.state_dir) {
        fail(error, "this daemon has no state folder to store a snapshot in");
        return NULL;
    }
    if (count_sets(sets, owner) < limits.snapshot_names)
        return find_or_add(sets, owner, name);
    fail(
        error,
        "a user's snapshots may go by %s session names; use an earlier name again, or raise the daemon's --max-snapshot-names",
        format_count(limits.snapshot_names).text);
    return NULL;
}

void snapshot_sets_add_beside(SnapshotSets *sets, uid_t owner, const char *name, int folder_fd,
                              const char *shown_prefix, uint64_t last_number) {
    SnapshotSet *set = snapshot_set_new(sets, owner, name);
    const char *slash = strrchr(shown_prefix, '/');
    set->folder_fd = folder_fd;
    set->prefix = g_strdup_printf("/proc/self/fd/%d/%s", folder_fd, slash ? slash + 1 : shown_prefix);
    set->shown_prefix = g_strdup(shown_prefix);
    set->last_number = last_number;
}

static char *file_name(const char *prefix, uint64_t number) {
    return g_strdup_printf("%s@%" PRIu64 ".traced", prefix, number);
}

char *snapshot_set_path(const SnapshotSet *set, uint64_t number) {
    return file_name(set->prefix, number);
}

const Snapshot *snapshot_set_find(const SnapshotSet *set, const char *which, GError **error) {
    uint64_t number = 0;
    bool wants_last = g_ascii_strcasecmp(which, "last") == 0;
    if (!wants_last && !g_ascii_string_to_unsigned(which, 10, 1, UINT64_MAX, &number, NULL)) {
        fail_usage(error, "'%s' is no snapshot's number; write %s@1 or %s@last", which, set->name, set->name);
        return NULL;
    }
    for (guint i = set->snapshots->len; i-- > 0;) {
        const Snapshot *snapshot = set->snapshots->pdata[i];
        if (wants_last || snapshot->number == number)
            return snapshot;
    }
    fail(error, "%s snapshot %s@%s; 'tracedctl snapshots' lists them",
         number && number <= set->last_number ? "there is no longer a" : "there is no", set->name, which);
    return NULL;
}

static void set_bytes(SnapshotSet *set, uint64_t n_bytes) {
    set->n_bytes = n_bytes;
    charge_force(&set->charge, n_bytes + INDEX_COST);
}

const Snapshot *snapshot_set_add(SnapshotSet *set, const Snapshot *written) {
    uint64_t number = written->number;
    Snapshot *snapshot = g_memdup2(written, sizeof(*written));
    snapshot->base = ((Snapshot)PB__SNAPSHOT__INIT).base;
    snapshot->reason = g_strdup(written->reason);
    snapshot->cause = g_strdup(written->cause);
    snapshot->source = set->shown_prefix ? file_name(set->shown_prefix, number)
                                         : g_strdup_printf("%s@%" PRIu64, set->name, number);
    g_ptr_array_add(set->snapshots, snapshot);
    set_bytes(set, set->n_bytes + snapshot->n_bytes);
    while (set->waiters->len > 0) {
        SnapshotWaiter *waiter = g_ptr_array_steal_index(set->waiters, 0);
        waiter->added(waiter, snapshot);
    }
    return snapshot;
}

void snapshot_set_remove(SnapshotSet *set, const Snapshot *snapshot) {
    file_remove_on(set->runtime->snapshot_worker, snapshot_set_path(set, snapshot->number));
    set_bytes(set, set->n_bytes - snapshot->n_bytes);
    g_ptr_array_remove(set->snapshots, (void *)snapshot);
}

void snapshot_set_remove_all(SnapshotSet *set) {
    while (set->snapshots->len > 0)
        snapshot_set_remove(set, set->snapshots->pdata[0]);
}

void snapshot_set_save(SnapshotSet *set) {
    if (set->shown_prefix)
        return;
    Pb__StoredSnapshotSet stored = PB__STORED_SNAPSHOT_SET__INIT;
    stored.owner = set->owner;
    stored.name = set->name;
    stored.last_number = set->last_number;
    stored.n_snapshots = set->snapshots->len;
    stored.snapshots = (Snapshot **)set->snapshots->pdata;
    uint8_t *packed = g_malloc(pb__stored_snapshot_set__get_packed_size(&stored));
    file_replace_on(set->runtime->snapshot_worker, g_strconcat(set->prefix, INDEX_SUFFIX, NULL),
                    g_bytes_new_take(packed, pb__stored_snapshot_set__pack(&stored, packed)));
}

static void load_index(SnapshotSets *sets, const char *path) {
    g_autofree char *contents = NULL;
    size_t size;
    Pb__StoredSnapshotSet *stored = g_file_get_contents(path, &contents, &size, NULL)
                                        ? pb__stored_snapshot_set__unpack(NULL, size, (uint8_t *)contents)
                                        : NULL;
    if (!stored) {
        log_line(LOG_ERR, "cannot read %s; its snapshots are listed without their reasons", path);
        return;
    }
    SnapshotSet *set = find_or_add(sets, stored->owner, stored->name);
    set->last_number = stored->last_number;
    for (size_t i = 0; i < stored->n_snapshots; i++) {
        const Snapshot *snapshot = stored->snapshots[i];
        g_autofree char *file = snapshot_set_path(set, snapshot->number);
        if (access(file, F_OK) == 0)
            snapshot_set_add(set, snapshot);
    }
    pb__stored_snapshot_set__free_unpacked(stored, NULL);
}

/* A daemon may have been killed between writing a snapshot and listing it. */
static void list_if_stray(SnapshotSets *sets, const char *path, const char *file) {
    g_auto(GStrv) parts = g_regex_split_simple("\\A(\\d+)-([\\w-]+)@(\\d+)\\.traced\\z", file, 0, 0);
    struct stat status;
    if (g_strv_length(parts) < 4 || stat(path, &status) < 0)
        return;
    SnapshotSet *set = find_or_add(sets, g_ascii_strtoull(parts[1], NULL, 10), parts[2]);
    uint64_t number = g_ascii_strtoull(parts[3], NULL, 10);
    if (number == 0 || snapshot_set_find(set, parts[3], NULL))
        return;
    set->last_number = MAX(set->last_number, number);
    Snapshot stray = PB__SNAPSHOT__INIT;
    stray.number = number;
    stray.reason = "unknown";
    stray.wall_ns = status.st_mtime * NS_PER_S;
    stray.n_bytes = status.st_size;
    snapshot_set_add(set, &stray);
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t a = (*(Snapshot *const *)left)->number, b = (*(Snapshot *const *)right)->number;
    return (a > b) - (a < b);
}

void snapshot_sets_load(SnapshotSets *sets) {
    g_autofree char *folder = snapshots_folder(sets);
    g_mkdir_with_parents(folder, 0700);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    if (!listing)
        return;
    for (const char *file; (file = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        if (g_str_has_suffix(file, INDEX_SUFFIX))
            load_index(sets, path);
        else if (g_str_has_suffix(file, UNFINISHED_SUFFIX))
            unlink(path);
    }
    g_dir_rewind(listing);
    for (const char *file; (file = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        list_if_stray(sets, path, file);
    }
    for (GList *link = sets->all.head; link; link = link->next)
        g_ptr_array_sort(((SnapshotSet *)link->data)->snapshots, compare_numbers);
}
