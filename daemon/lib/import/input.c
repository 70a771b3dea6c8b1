#include "daemon/lib/import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/capture/progress.h"

/* zlib reads straight into the caller's memory when that is at least twice this size. */
#define GZIP_BUFFER_SIZE (32 * 1024)

bool import_input_start(ImportInput *input, int fd, GError **error) {
    import_input_clear(input);
    input->file_size = MAX(lseek(fd, 0, SEEK_END), 1);
    input->is_damaged = false;
    if (lseek(fd, 0, SEEK_SET) < 0 || !(input->file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r")))
        return fail_errno(error, errno, "cannot read %s", input->label);
    gzbuffer(input->file, GZIP_BUFFER_SIZE);
    return true;
}

void import_input_clear(ImportInput *input) {
    g_clear_pointer(&input->file, gzclose);
}

size_t import_read(ImportInput *input, void *data, size_t size) {
    size_t n_read = gzfread(data, 1, size, input->file);
    int fault;
    gzerror(input->file, &fault);
    if (fault == Z_ERRNO)
        input->error_number = input->error_number ?: errno;
    input->is_damaged |= fault != Z_OK;
    capture_progress("importing", (double)gzoffset(input->file) / (double)input->file_size);
    return n_read;
}

bool import_refuse(const ImportInput *input, uint64_t offset, const char *cause, GError **error) {
    if (input->error_number)
        return fail_errno(error, input->error_number, "cannot read %s", input->label);
    return fail(error, "%s is not a trace: at byte %" PRIu64 ", %s; expected %s", input->label, offset,
                input->is_damaged ? "the gzip data is damaged" : cause, input->expected);
}
