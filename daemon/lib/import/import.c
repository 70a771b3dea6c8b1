#include "daemon/lib/import/import.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/capture/file_index.h"
#include "daemon/lib/import/chrome/chrome.h"

#define COPY_SIZE (256 * 1024)

typedef bool Converter(int input_fd, const char *label, int output_fd, GError **error);

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(gzFile, gzclose, NULL)

static bool store(int fd, const void *data, size_t size, const char *label, GError **error) {
    return write_fully(fd, data, size) == size ||
           fail_errno(error, errno, "cannot copy %s to %s (TMPDIR sets the folder)", label, g_get_tmp_dir());
}

static bool copy_stream(int input_fd, const char *label, int output_fd, GError **error) {
    g_autofree char *buffer = g_malloc(COPY_SIZE);
    for (ssize_t n; (n = TEMP_FAILURE_RETRY(read(input_fd, buffer, COPY_SIZE))) != 0;) {
        if (n < 0)
            return fail_errno(error, errno, "cannot read %s", label);
        if (!store(output_fd, buffer, n, label, error))
            return false;
    }
    return true;
}

static gzFile open_gzip(int fd) {
    lseek(fd, 0, SEEK_SET);
    return gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
}

/* Damage to the gzip stream leaves a capture that is cut off or damaged, and is reported as that. */
static bool expand_gzip(int input_fd, const char *label, int output_fd, GError **error) {
    g_auto(gzFile) input = open_gzip(input_fd);
    g_autofree char *buffer = g_malloc(COPY_SIZE);
    for (int n; (n = gzread(input, buffer, COPY_SIZE)) > 0;)
        if (!store(output_fd, buffer, n, label, error))
            return false;
    return true;
}

static bool is_gzipped_capture(int fd) {
    g_auto(gzFile) input = open_gzip(fd);
    char start[FILE_MAGIC_SIZE];
    return gzread(input, start, sizeof(start)) == sizeof(start) &&
           memcmp(start, FILE_MAGIC, sizeof(start)) == 0;
}

static bool is_capture(int fd, uint64_t size) {
    g_auto(FrameReader) reader;
    frame_reader_init(&reader, fd, size);
    return file_is_capture(&reader);
}

/* Replaces the file, and its status, with what the converter makes of it. */
static bool convert(Converter *converter, int *fd, struct stat *status, const char *label, GError **error) {
    if (S_ISREG(status->st_mode))
        lseek(*fd, 0, SEEK_SET);
    g_auto(Descriptor) result = open_temporary_file(error);
    if (result < 0 || !converter(*fd, label, result, error))
        return false;

    close(*fd);
    *fd = g_steal_fd(&result);
    return fstat(*fd, status) == 0 || fail_errno(error, errno, "cannot read %s", label);
}

static bool prepare(int *fd, const char *label, GError **error) {
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return fail_errno(error, errno, "cannot read %s", label);
    if (S_ISDIR(status.st_mode))
        return fail(error, "%s is a directory; name a .traced or Chrome JSON file", label);
    if (S_ISBLK(status.st_mode) || S_ISCHR(status.st_mode))
        return fail(error, "%s is a terminal or device; name a .traced or Chrome JSON file", label);
    if (!S_ISREG(status.st_mode) && !convert(copy_stream, fd, &status, label, error))
        return false;
    return status.st_size == 0 || is_capture(*fd, status.st_size) ||
           convert(is_gzipped_capture(*fd) ? expand_gzip : import_json, fd, &status, label, error);
}

Capture *import_open(int fd, const char *label, GError **error) {
    if (prepare(&fd, label, error))
        return capture_open(fd, 0, label, error);
    close(fd);
    return NULL;
}
