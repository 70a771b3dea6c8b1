#include "daemon/lib/symbols/binary.h"

#include <dwarf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a call leaves on the stack, and DWARF's number for the stack pointer. */
#ifdef __x86_64__
#define CALL_SIZE 8
#define DWARF_STACK_POINTER 7
#else
#define CALL_SIZE 0
#define DWARF_STACK_POINTER 31
#endif

static Elf_Scn *next_section(const Binary *binary, Elf_Scn *section, GElf_Shdr *ret_header,
                             const char **ret_name) {
    size_t names = 0;
    elf_getshdrstrndx(binary->elf, &names);
    section = elf_nextscn(binary->elf, section);
    if (!section || !gelf_getshdr(section, ret_header))
        return NULL;
    *ret_name = elf_strptr(binary->elf, names, ret_header->sh_name) ?: "";
    return section;
}

static Elf_Data *section_data(const Binary *binary, const char *wanted, uint64_t *ret_address) {
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = next_section(binary, section, &header, &name));)
        if (g_str_equal(name, wanted) && header.sh_type != SHT_NOBITS) {
            *ret_address = header.sh_addr;
            return elf_rawdata(section, NULL);
        }
    return NULL;
}

static bool is_in_plt(const Binary *binary, uint64_t address) {
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = next_section(binary, section, &header, &name));)
        if (header.sh_flags & SHF_EXECINSTR && address - header.sh_addr < header.sh_size)
            return g_str_has_prefix(name, ".plt") || g_str_has_prefix(name, ".iplt");
    return false;
}

/*
 * libdw tells no function's extent. The index in .eh_frame_hdr pairs each start with its entry in .eh_frame,
 * whose third and fourth words are the start again and the size, in the one encoding that linkers use.
 */
static void read_unwind_ranges(Binary *binary) {
    static const uint8_t usual_head[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    uint64_t index_address, frames_address;
    Elf_Data *index = section_data(binary, ".eh_frame_hdr", &index_address);
    Elf_Data *frames = section_data(binary, ".eh_frame", &frames_address);
    int32_t pair[2], entry[4];
    if (!index || !frames || index->d_size < sizeof(usual_head) || frames->d_size < sizeof(entry) ||
        memcmp(index->d_buf, usual_head, sizeof(usual_head)) != 0)
        return;

    for (size_t at = 3 * sizeof(int32_t); at + sizeof(pair) <= index->d_size; at += sizeof(pair)) {
        memcpy(pair, (char *)index->d_buf + at, sizeof(pair));
        uint64_t entry_address = index_address + pair[1];
        if (entry_address - frames_address > frames->d_size - sizeof(entry))
            continue;
        memcpy(entry, (char *)frames->d_buf + (entry_address - frames_address), sizeof(entry));
        CodeRange range = { index_address + pair[0], (uint32_t)entry[3] };
        if (entry_address + 2 * sizeof(int32_t) + entry[2] == range.start)
            g_array_append_val(binary->unwind_ranges, range);
    }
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
    *binary = (Binary){ g_strdup(path), g_path_get_basename(path), .fd = fd,
                        .unwind_ranges = g_array_new(false, false, sizeof(CodeRange)) };
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    binary->inode = status.st_ino;
    binary->symbols = open_symbols(binary, pid);
    binary->elf =
        binary->symbols ? dwfl_module_getelf(symbols_module(binary->symbols), &(GElf_Addr){ 0 }) : NULL;
    if (!binary->elf)
        return NULL;
    binary->is_go = section_data(binary, ".go.buildinfo", &(uint64_t){ 0 });
    read_unwind_ranges(binary);
    return g_steal_pointer(&binary);
}

void binary_free(Binary *binary) {
    if (!binary)
        return;
    symbols_free(binary->symbols);
    if (binary->fd >= 0)
        close(binary->fd);
    g_array_unref(binary->unwind_ranges);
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
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
        uint64_t inside = range.start - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || inside >= segment.p_filesz)
            continue;
        *ret_offset = segment.p_offset + inside;
        return range.size <= segment.p_filesz - inside;
    }
    return false;
}

static int compare_with_range(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const CodeRange *range = element;
    return address < range->start ? -1 : address - range->start >= range->size;
}

bool binary_function_at(const Binary *binary, uint64_t address, CodeRange *ret) {
    const FunctionSymbol *function = symbols_function_at(binary->symbols, address);
    const GArray *ranges = binary->unwind_ranges;
    const CodeRange *range =
        ranges->len ? bsearch(&address, ranges->data, ranges->len, sizeof(CodeRange), compare_with_range)
                    : NULL;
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
