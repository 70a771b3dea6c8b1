#include "daemon/lib/symbols/elf_file.h"

#include <dwarf.h>

Elf_Scn *elf_next_section(Elf *elf, Elf_Scn *section, GElf_Shdr *ret_header, const char **ret_name) {
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    section = elf_nextscn(elf, section);
    if (!section || !gelf_getshdr(section, ret_header))
        return NULL;
    *ret_name = elf_strptr(elf, names, ret_header->sh_name) ?: "";
    return section;
}

Elf_Data *elf_section_data(Elf *elf, const char *wanted, uint64_t *ret_address) {
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &name));)
        if (g_str_equal(name, wanted) && header.sh_type != SHT_NOBITS) {
            if (ret_address)
                *ret_address = header.sh_addr;
            Elf_Data *data = elf_rawdata(section, NULL);
            return data && data->d_buf ? data : NULL;
        }
    return NULL;
}

bool elf_code_offset(Elf *elf, CodeRange range, uint64_t *ret_offset) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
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

/*
 * libdw tells no function's extent. The index in .eh_frame_hdr pairs each start with its entry in .eh_frame,
 * whose third and fourth words are the start again and the size, in the one encoding that linkers use.
 */
GArray *elf_unwind_ranges(Elf *elf) {
    GArray *ranges = g_array_new(false, false, sizeof(CodeRange));
    static const uint8_t usual_head[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    uint64_t index_address, frames_address;
    Elf_Data *index = elf_section_data(elf, ".eh_frame_hdr", &index_address);
    Elf_Data *frames = elf_section_data(elf, ".eh_frame", &frames_address);
    int32_t pair[2], entry[4];
    if (!index || !frames || index->d_size < sizeof(usual_head) || frames->d_size < sizeof(entry) ||
        memcmp(index->d_buf, usual_head, sizeof(usual_head)) != 0)
        return ranges;

    for (size_t at = 3 * sizeof(int32_t); at + sizeof(pair) <= index->d_size; at += sizeof(pair)) {
        memcpy(pair, (char *)index->d_buf + at, sizeof(pair));
        uint64_t entry_address = index_address + pair[1];
        if (entry_address - frames_address > frames->d_size - sizeof(entry))
            continue;
        memcpy(entry, (char *)frames->d_buf + (entry_address - frames_address), sizeof(entry));
        CodeRange range = { index_address + pair[0], (uint32_t)entry[3] };
        if (entry_address + 2 * sizeof(int32_t) + entry[2] == range.start)
            g_array_append_val(ranges, range);
    }
    return ranges;
}

const CodeRange *code_ranges_find(const GArray *ranges, uint64_t address) {
    return ranges->len ? bsearch(&address, ranges->data, ranges->len, sizeof(CodeRange), compare_with_range)
                       : NULL;
}

uint64_t elf_symbol_address(Elf *elf, const char *name) {
    GElf_Shdr header;
    const char *section_name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &section_name));) {
        bool has_symbols = header.sh_type == SHT_DYNSYM || header.sh_type == SHT_SYMTAB;
        Elf_Data *data = has_symbols ? elf_getdata(section, NULL) : NULL;
        GElf_Sym symbol;
        for (int i = 1; data && gelf_getsym(data, i, &symbol); i++)
            if (symbol.st_shndx != SHN_UNDEF &&
                g_strcmp0(elf_strptr(elf, header.sh_link, symbol.st_name), name) == 0)
                return symbol.st_value;
    }
    return 0;
}
