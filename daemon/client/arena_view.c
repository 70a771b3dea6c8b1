/*
 * This folder has the daemon's side of each traced process, and the scheduler that drains its rings. This
 * file maps the process's arena, which is the memory that it shares with the daemon.
 */
#include "daemon/client/arena_view.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/runtime/main_lock.h"

#define NEEDED_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

bool arena_view_open(ArenaView *view, int fd, GError **error) {
    *view = (ArenaView){ .fd = fd };
    /* The seals are checked first, because only they keep the size, which is read next, from changing. */
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs file_system;
    struct stat status;
    if (seals < 0 || (seals & NEEDED_SEALS) != NEEDED_SEALS)
        return fail(error, "its descriptor is not a sealed memfd");
    if (fstatfs(fd, &file_system) < 0 || file_system.f_type != TMPFS_MAGIC)
        return fail(error, "its memfd is of huge pages, whose holes can fault");
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < ARENA_MIN_SIZE ||
        (size_t)status.st_size > ARENA_MAX_SIZE || status.st_size % ARENA_UNIT != 0)
        return fail(error, "its memfd has a size that no arena has");

    view->inode = status.st_ino;
    view->file_size = status.st_size;
    char *base = mmap(NULL, ARENA_MIN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return fail_errno(error, errno, "cannot map its memfd");
    view->base = base;
    view->mapped_size = ARENA_MIN_SIZE;
    return true;
}

static void unmap(void *context) {
    g_autofree struct iovec *mapping = context;
    munmap(mapping->iov_base, mapping->iov_len);
}

void arena_view_unmap_former(ArenaView *view) {
    g_slist_free_full(g_steal_pointer(&view->former_mappings), unmap);
}

void arena_view_close(ArenaView *view) {
    arena_view_unmap_former(view);
    if (view->base)
        munmap(view->base, view->mapped_size);
    if (view->fd >= 0)
        close(view->fd);
    *view = (ArenaView){ .fd = -1 };
}

static bool grow(ArenaView *view, uint64_t end) {
    MAIN_LOCK_GUARD;
    if (end <= view->mapped_size)
        return true;
    size_t wanted = MIN((end + ARENA_UNIT) / ARENA_UNIT * ARENA_UNIT * 2, view->file_size);
    char *base = mmap(NULL, wanted, PROT_READ | PROT_WRITE, MAP_SHARED, view->fd, 0);
    if (base == MAP_FAILED)
        return false;
    struct iovec former = { view->base, view->mapped_size };
    view->former_mappings = g_slist_prepend(view->former_mappings, g_memdup2(&former, sizeof(former)));
    view->base = base;
    view->mapped_size = wanted;
    return true;
}

void *arena_view_at(ArenaView *view, uint64_t position, size_t size) {
    if (position > view->file_size || size > view->file_size - position)
        return NULL;
    if (position + size > view->mapped_size && !grow(view, position + size))
        return NULL;
    return view->base + position;
}

uint64_t arena_view_touched_bytes(const ArenaView *view) {
    struct stat status;
    return fstat(view->fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

/*
 * C++ gives a function's bare name, with its signature as the detail. This takes the name's scope from the
 * signature, so that "int db::Pool::get(int)" gives "db::Pool::get".
 */
static void qualify_function(char *name, size_t size, char *signature) {
    g_autofree char *call = g_strconcat("::", name, "(", NULL);
    char *scope_end = strstr(signature, call), *start = scope_end;
    for (int depth = 0; start && start > signature && (depth > 0 || !strchr(" *&", start[-1])); start--)
        depth += !!strchr(">)", start[-1]) - !!strchr("<(", start[-1]);
    char *lambda = g_str_equal(name, "operator()") ? g_strrstr(signature, "<lambda(") : NULL;
    if (scope_end) {
        scope_end[strlen(call) - 1] = '\0';
        g_strlcpy(name, start, size);
    } else if (lambda) { /* gcc's is "main()::<lambda(int)>", with no return type */
        g_snprintf(name, size, "%.*s<lambda>", (int)(lambda - signature), signature);
    }
    signature[0] = '\0';
}

bool arena_view_read_site(ArenaView *view, const ControlPage *control, uint32_t id, SiteCopy *ret) {
    uint32_t unit = atomic_load_explicit(&control->segments[id / NAMES_PER_SEGMENT], memory_order_relaxed);
    ret->position = unit * ARENA_UNIT + id % NAMES_PER_SEGMENT * NAME_ALIGN;
    const NameEntry *shared = unit ? arena_view_at(view, ret->position, sizeof(NameEntry)) : NULL;
    if (!shared)
        return false;
    NameEntry entry;
    memcpy(&entry, shared, sizeof(entry));
    ret->is_category = entry.kind == NAME_KIND_CATEGORY;
    bool is_of_a_client = entry.kind <= PB__SITE__KIND__CALL || entry.kind == PB__SITE__KIND__TASK ||
                          entry.kind == PB__SITE__KIND__TRACK || ret->is_category;
    if (entry.id != id || !is_of_a_client)
        return false;

    uint64_t position = ret->position + offsetof(NameEntry, texts);
    for (int i = 0; i < NAME_N_TEXTS; position += entry.lengths[i++]) {
        const char *text = arena_view_at(view, position, entry.lengths[i]);
        if (!text || entry.lengths[i] > NAME_MAX_LENGTH)
            return false;
        g_strlcpy(mempcpy(ret->texts[i], text, entry.lengths[i]), entry.cut >> i & 1 ? CUT_MARK : "",
                  sizeof(CUT_MARK));
    }
    if (entry.kind == PB__SITE__KIND__SPAN)
        qualify_function(ret->texts[NAME_NAME], sizeof(ret->texts[NAME_NAME]), ret->texts[NAME_DETAIL]);

    ret->site = (Site)PB__SITE__INIT;
    ret->site.kind = ret->is_category ? PB__SITE__KIND__SPAN : entry.kind;
    ret->site.name = ret->texts[NAME_NAME];
    ret->site.category = ret->texts[NAME_CATEGORY];
    ret->site.file = ret->texts[NAME_FILE];
    ret->site.detail = ret->texts[NAME_DETAIL];
    ret->site.has_line = entry.line > 0;
    ret->site.line = entry.line;
    return true;
}
