#include "daemon/sink/flight/snapshot_set.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/flight/snapshot_window.h"

#define INDEX_SUFFIX ".index"
#define INDEX_COST 4096

static char *snapshots_folder(const Daemon *daemon) {
    return g_build_filename(daemon->settings.state_dir, "snapshots", NULL);
}

static void snapshot_free(void *pointer) {
    Snapshot *snapshot = pointer;
    g_free(snapshot->source);
    g_free(snapshot->reason);
    g_free(snapshot);
}

static Album *album_new(Daemon *daemon, uid_t owner, const char *name) {
    Album *album = g_new(Album, 1);
    *album = (Album){
        .daemon = daemon,
        .owner = owner,
        .name = g_strdup(name),
        .folder_fd = -1,
        .snapshots = g_ptr_array_new_with_free_func(snapshot_free),
        .charge = charge_open(daemon->quotas, owner, RESOURCE_STORED_BYTES),
        .waiters = g_ptr_array_new(),
    };
    g_queue_push_tail(&daemon->albums, album);
    return album;
}

static void album_free(void *pointer) {
    Album *album = pointer;
    if (album->folder_fd >= 0)
        close(album->folder_fd);
    charge_refund(&album->charge);
    g_ptr_array_unref(album->snapshots);
    g_ptr_array_unref(album->waiters);
    g_free(album->name);
    g_free(album->prefix);
    g_free(album->shown_prefix);
    g_free(album);
}

void albums_free(Daemon *daemon) {
    g_queue_clear_full(&daemon->albums, album_free);
}

Album *albums_find(Daemon *daemon, uid_t owner, const char *name) {
    for (GList *link = daemon->albums.head; link; link = link->next) {
        Album *album = link->data;
        if (album->owner == owner && g_str_equal(album->name, name))
            return album;
    }
    return NULL;
}

bool albums_hold(Daemon *daemon, uid_t owner, const char *name) {
    const Album *album = albums_find(daemon, owner, name);
    return album && album->snapshots->len > 0;
}

static unsigned count_albums(const Daemon *daemon, uid_t owner) {
    unsigned n = 0;
    for (const GList *link = daemon->albums.head; link; link = link->next)
        n += ((const Album *)link->data)->owner == owner;
    return n;
}

static Album *find_or_add(Daemon *daemon, uid_t owner, const char *name) {
    Album *album = albums_find(daemon, owner, name);
    if (album)
        return album;
    g_autofree char *folder = snapshots_folder(daemon);
    album = album_new(daemon, owner, name);
    album->prefix = g_strdup_printf("%s/%u-%s", folder, owner, name);
    return album;
}

Album *albums_get(Daemon *daemon, uid_t owner, const char *name, GError **error) {
    Album *album = albums_find(daemon, owner, name);
    if (album)
        return album;
    if (!daemon->settings.state_dir) {
        fail(error, "this daemon has no state folder to store a snapshot in");
        return NULL;
    }
    if (count_albums(daemon, owner) < limits.snapshot_names)
        return find_or_add(daemon, owner, name);
    fail(
        error,
        "a user's snapshots may go by %s session names; use an earlier name again, or raise the daemon's --max-snapshot-names",
        format_count(limits.snapshot_names).text);
    return NULL;
}

void albums_add_beside(Daemon *daemon, uid_t owner, const char *name, int folder_fd, const char *shown_prefix,
                       uint64_t last_number) {
    Album *album = album_new(daemon, owner, name);
    const char *slash = strrchr(shown_prefix, '/');
    album->folder_fd = folder_fd;
    album->prefix = g_strdup_printf("/proc/self/fd/%d/%s", folder_fd, slash ? slash + 1 : shown_prefix);
    album->shown_prefix = g_strdup(shown_prefix);
    album->last_number = last_number;
}

static char *file_name(const char *prefix, uint64_t number) {
    return g_strdup_printf("%s@%" PRIu64 ".traced", prefix, number);
}

char *album_path(const Album *album, uint64_t number) {
    return file_name(album->prefix, number);
}

const Snapshot *album_find(const Album *album, const char *which, GError **error) {
    uint64_t number = 0;
    bool wants_last = g_ascii_strcasecmp(which, "last") == 0;
    if (!wants_last && !g_ascii_string_to_unsigned(which, 10, 1, UINT64_MAX, &number, NULL)) {
        fail_usage(error, "'%s' is no snapshot's number; write %s@1 or %s@last", which, album->name,
                   album->name);
        return NULL;
    }
    for (guint i = album->snapshots->len; i-- > 0;) {
        const Snapshot *snapshot = album->snapshots->pdata[i];
        if (wants_last || snapshot->number == number)
            return snapshot;
    }
    fail(error, "%s snapshot %s@%s; 'tracedctl snapshots %s' lists them",
         number && number <= album->last_number ? "there is no longer a" : "there is no", album->name, which,
         album->name);
    return NULL;
}

static void set_bytes(Album *album, uint64_t n_bytes) {
    album->n_bytes = n_bytes;
    charge_force(&album->charge, n_bytes + INDEX_COST);
}

const Snapshot *album_add(Album *album, uint64_t number, const char *reason, int64_t wall_ns,
                          uint64_t n_bytes) {
    Snapshot *snapshot = g_new(Snapshot, 1);
    pb__snapshot__init(snapshot);
    snapshot->number = number;
    snapshot->reason = g_strdup(reason);
    snapshot->wall_ns = wall_ns;
    snapshot->n_bytes = n_bytes;
    snapshot->source = album->shown_prefix ? file_name(album->shown_prefix, number)
                                           : g_strdup_printf("%s@%" PRIu64, album->name, number);
    g_ptr_array_add(album->snapshots, snapshot);
    set_bytes(album, album->n_bytes + n_bytes);
    return snapshot;
}

/* Whatever its size, the newest stays unless none may. */
void album_trim(Album *album, uint64_t max_count, uint64_t max_bytes) {
    while (album->snapshots->len > max_count || (album->n_bytes > max_bytes && album->snapshots->len > 1)) {
        const Snapshot *oldest = album->snapshots->pdata[0];
        state_folder_write(album->daemon->snapshot_worker, album_path(album, oldest->number), NULL);
        set_bytes(album, album->n_bytes - oldest->n_bytes);
        g_ptr_array_remove_index(album->snapshots, 0);
    }
}

void album_save(Album *album) {
    if (album->shown_prefix)
        return;
    Pb__StoredAlbum stored = PB__STORED_ALBUM__INIT;
    stored.owner = album->owner;
    stored.name = album->name;
    stored.last_number = album->last_number;
    stored.n_snapshots = album->snapshots->len;
    stored.snapshots = (Snapshot **)album->snapshots->pdata;
    uint8_t *packed = g_malloc(pb__stored_album__get_packed_size(&stored));
    state_folder_write(album->daemon->snapshot_worker, g_strconcat(album->prefix, INDEX_SUFFIX, NULL),
                       g_bytes_new_take(packed, pb__stored_album__pack(&stored, packed)));
}

static void load_index(Daemon *daemon, const char *path) {
    g_autofree char *contents = NULL;
    size_t size;
    Pb__StoredAlbum *stored = g_file_get_contents(path, &contents, &size, NULL)
                                  ? pb__stored_album__unpack(NULL, size, (uint8_t *)contents)
                                  : NULL;
    if (!stored) {
        log_line(LOG_ERR, "cannot read %s; its snapshots are listed without their reasons", path);
        return;
    }
    Album *album = find_or_add(daemon, stored->owner, stored->name);
    album->last_number = stored->last_number;
    for (size_t i = 0; i < stored->n_snapshots; i++) {
        const Snapshot *snapshot = stored->snapshots[i];
        g_autofree char *file = album_path(album, snapshot->number);
        if (access(file, F_OK) == 0)
            album_add(album, snapshot->number, snapshot->reason, snapshot->wall_ns, snapshot->n_bytes);
    }
    pb__stored_album__free_unpacked(stored, NULL);
}

/* A daemon may have been killed between writing a snapshot and listing it. */
static void list_if_stray(Daemon *daemon, const char *path, const char *file) {
    g_auto(GStrv) parts = g_regex_split_simple("\\A(\\d+)-([\\w-]+)@(\\d+)\\.traced\\z", file, 0, 0);
    struct stat status;
    if (g_strv_length(parts) < 4 || stat(path, &status) < 0)
        return;
    Album *album = find_or_add(daemon, g_ascii_strtoull(parts[1], NULL, 10), parts[2]);
    uint64_t number = g_ascii_strtoull(parts[3], NULL, 10);
    if (number == 0 || album_find(album, parts[3], NULL))
        return;
    album->last_number = MAX(album->last_number, number);
    album_add(album, number, "unknown", status.st_mtime * NS_PER_S, status.st_size);
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t a = (*(Snapshot *const *)left)->number, b = (*(Snapshot *const *)right)->number;
    return (a > b) - (a < b);
}

void albums_load(Daemon *daemon) {
    g_autofree char *folder = snapshots_folder(daemon);
    g_mkdir_with_parents(folder, 0700);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    if (!listing)
        return;
    for (const char *file; (file = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        if (g_str_has_suffix(file, INDEX_SUFFIX))
            load_index(daemon, path);
        else if (g_str_has_suffix(file, UNFINISHED_SUFFIX))
            unlink(path);
    }
    g_dir_rewind(listing);
    for (const char *file; (file = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        list_if_stray(daemon, path, file);
    }
    for (GList *link = daemon->albums.head; link; link = link->next)
        g_ptr_array_sort(((Album *)link->data)->snapshots, compare_numbers);
}
