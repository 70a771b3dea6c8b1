#include "daemon/lib/symbols/binary.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* These are the bytes that a call leaves on the stack, and DWARF's number for the stack pointer. */
#ifdef __x86_64__
#define CALL_SIZE 8
#define DWARF_STACK_POINTER 7
#else
#define CALL_SIZE 0
#define DWARF_STACK_POINTER 31
#endif

static bool is_in_plt(const Binary *binary, uint64_t address) {
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(binary->elf, section, &header, &name));)
        if (header.sh_flags & SHF_EXECINSTR && address - header.sh_addr < header.sh_size)
            return g_str_has_prefix(name, ".plt") || g_str_has_prefix(name, ".iplt");
    return false;
}

static Symbols *open_symbols(const Binary *binary, pid_t pid) {
    g_autofree char *root = g_strdup_printf("/proc/%d/root", procfs_living_thread(pid));
    struct stat status;
    bool is_visible = stat(binary->path, &status) == 0 && status.st_ino == binary->inode;
    g_autofree char *local_path = g_strconcat(is_visible ? "" : root, binary->path, NULL);
    return symbols_open_fd_in(fcntl(binary->fd, F_DUPFD_CLOEXEC, 0), local_path, root, NULL);
}

Binary *binary_new(int fd, const char *path, pid_t pid) {
    g_autoptr(Binary) binary = g_new(Binary, 1);
    *binary = (Binary){ g_strdup(path), g_path_get_basename(path), .fd = fd };
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    binary->inode = status.st_ino;
    binary->symbols = open_symbols(binary, pid);
    binary->elf =
        binary->symbols ? dwfl_module_getelf(symbols_module(binary->symbols), &(GElf_Addr){ 0 }) : NULL;
    if (!binary->elf)
        return NULL;
    binary->is_go = elf_section_data(binary->elf, ".go.buildinfo", NULL);
    binary->unwind_ranges = elf_unwind_ranges(binary->elf);
    return g_steal_pointer(&binary);
}

void binary_free(Binary *binary) {
    if (!binary)
        return;
    symbols_free(binary->symbols);
    if (binary->fd >= 0)
        close(binary->fd);
    g_clear_pointer(&binary->unwind_ranges, g_array_unref);
    g_free(binary->path);
    g_free(binary->name);
    g_free(binary->process_name);
    g_free(binary);
}

static bool is_listed(const GPtrArray *binaries, const MappedCode *code) {
    for (guint i = 0; i < binaries->len; i++)
        if (((Binary *)binaries->pdata[i])->inode == code->inode &&
            ((Binary *)binaries->pdata[i])->device == code->device)
            return true;
    return false;
}

static void add_binary(GPtrArray *binaries, pid_t pid, const MappedCode *code) {
    Binary *binary = binary_new(procfs_open_mapped(pid, code), code->path, pid);
    if (!binary)
        return;
    binary->device = code->device;
    binary->inode = code->inode;
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    struct stat status;
    if (stat(program, &status) == 0 && status.st_ino == code->inode)
        binary->process_name = g_strchomp(procfs_read(pid, "comm", NULL) ?: g_strdup(""));
    g_ptr_array_add(binaries, binary);
}

GPtrArray *binaries_of(const GArray *pids, GError **error) {
    g_autoptr(GPtrArray) binaries = g_ptr_array_new_with_free_func((GDestroyNotify)binary_free);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autoptr(GArray) mappings = procfs_mappings(pid);
        if (!mappings && errno != ENOENT && errno != ESRCH) {
            fail(error, "cannot see what process %d has loaded: %s; that takes root or CAP_SYS_PTRACE", pid,
                 strerror(errno));
            return NULL;
        }
        for (guint j = 0; mappings && j < mappings->len; j++) {
            const MappedCode *code = &g_array_index(mappings, MappedCode, j);
            if (code->inode && !is_listed(binaries, code))
                add_binary(binaries, pid, code);
        }
    }
    return g_steal_pointer(&binaries);
}

bool binary_offset_of(const Binary *binary, CodeRange range, uint64_t *ret_offset) {
    return elf_code_offset(binary->elf, range, ret_offset);
}

bool binary_function_at(const Binary *binary, uint64_t address, CodeRange *ret) {
    const FunctionSymbol *function = symbols_function_at(binary->symbols, address);
    const CodeRange *range = code_ranges_find(binary->unwind_ranges, address);
    if (is_in_plt(binary, address) || !(range || (function && function->size)))
        return false;
    /* In hand-written code a symbol's size may take in the tables that follow the instructions. */
    *ret = range ? *range : (CodeRange){ function->address, function->size };
    return true;
}

bool binary_has_frame_at(const Binary *binary, uint64_t address) {
    Dwarf_Addr bias;
    Dwarf_CFI *unwinding = dwfl_module_eh_cfi(symbols_module(binary->symbols), &bias);
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op *rule;
    size_t n_steps;
    if (!unwinding || dwarf_cfi_addrframe(unwinding, address - bias, &frame) != 0 ||
        dwarf_frame_cfa(frame, &rule, &n_steps) != 0 || n_steps != 1)
        return false;
    return rule->atom == DW_OP_bregx && rule->number == DWARF_STACK_POINTER && rule->number2 > CALL_SIZE;
}

char *binary_function_name(const Binary *binary, const FunctionSymbol *function) {
    return binary->is_go ? g_strdup(function->name) : symbol_source_name(function->name);
}
