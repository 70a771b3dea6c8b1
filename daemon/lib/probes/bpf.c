/*
 * This folder plans and opens kernel events with the caller's rights: samples, uprobes and static probes.
 * This file wraps the bpf system call.
 */
#include "daemon/lib/probes/bpf.h"

#include <glib.h>
#include <sys/syscall.h>
#include <unistd.h>

int bpf_call(enum bpf_cmd command, const void *request, size_t size) {
    return (int)syscall(SYS_bpf, command, request, size);
}

/* The kernel refuses a request with a stray byte in it, and an initializer does not clear all of a union. */
int bpf_set_element(int map, uint32_t key, const void *value) {
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.map_fd = map;
    request.key = (uintptr_t)&key;
    request.value = (uintptr_t)value;
    return bpf_call(value ? BPF_MAP_UPDATE_ELEM : BPF_MAP_DELETE_ELEM, &request, sizeof(request));
}

/* Every key is 32 bits. A ring has neither keys nor values. */
int bpf_create_map(enum bpf_map_type type, uint32_t value_size, uint32_t n, uint32_t flags) {
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.map_type = type;
    request.key_size = value_size ? sizeof(uint32_t) : 0;
    request.value_size = value_size;
    request.max_entries = n;
    request.map_flags = flags;
    return bpf_call(BPF_MAP_CREATE, &request, sizeof(request));
}

int bpf_load_program(enum bpf_prog_type type, uint32_t attach_type, const char *name,
                     const struct bpf_insn *code, size_t n) {
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = type;
    request.expected_attach_type = attach_type;
    request.insns = (uintptr_t)code;
    request.insn_cnt = n;
    request.license = (uintptr_t) "Dual MIT/GPL";
    g_strlcpy(request.prog_name, name, sizeof(request.prog_name));
    return bpf_call(BPF_PROG_LOAD, &request, sizeof(request));
}

uint32_t bpf_program_id(int program) {
    struct bpf_prog_info info;
    union bpf_attr request;
    memset(&info, 0, sizeof(info));
    memset(&request, 0, sizeof(request));
    request.info.bpf_fd = program;
    request.info.info_len = sizeof(info);
    request.info.info = (uintptr_t)&info;
    return bpf_call(BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request)) == 0 ? info.id : 0;
}
