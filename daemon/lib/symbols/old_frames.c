#include "daemon/lib/symbols/old_frames.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/symbols/namer.h"

typedef struct Naming {
    Tables *tables;
    int64_t end_wall_ns;
    ObjectFiles *files;
    Namer *namer;
} Naming;

/* An inode's number is soon used again, so a file that has changed since the recording is not trusted. */
static void name_frame(const Naming *naming, Site site) {
    char *end;
    uint64_t inode = strtoull(site.detail, &end, 10), offset = strtoull(end, NULL, 10);
    ObjectFile *file = inode ? object_files_acquire(naming->files, getpid(),
                                                    &(MappedCode){ .inode = inode, .path = site.file })
                             : NULL;
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(NamedFrame));
    if (file && file->fd >= 0 && file->change_ns <= naming->end_wall_ns) {
        namer_name(naming->namer,
                   &(RawFrame){ RAW_NATIVE, .owner = file, .address = offset - file->offset_change }, frames);
        site.name = (char *)g_array_index(frames, NamedFrame, frames->len - 1).function;
        site.detail = "";
        tables_put_site(naming->tables, &site);
    }
    object_files_release(naming->files, file);
}

void old_frames_name(Capture *capture) {
    Naming naming = { (Tables *)capture_tables(capture) };
    if (!wall_clock_from_capture(naming.tables, capture_summary(capture).end_ns, &naming.end_wall_ns))
        return;
    g_auto(Leftovers) leftovers;
    leftovers_init(&leftovers);
    naming.files = object_files_new(&leftovers);
    naming.namer = namer_new(&leftovers);
    for (uint32_t id = 1; id < tables_n_sites(naming.tables); id++)
        if (tables_site(naming.tables, id)->kind == PB__SITE__KIND__FRAME)
            name_frame(&naming, *tables_site(naming.tables, id));
    namer_free(naming.namer);
    object_files_free(naming.files);
}
