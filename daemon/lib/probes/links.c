/* Debian 12's libbpf and kernel headers are older than these links, so the system call is used directly. */
#include "daemon/lib/probes/links.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ATTACH_UPROBE_MULTI 48

struct Links {
    int outputs, program;
};

/* This is bpf_attr's link_create, with its member uprobe_multi. */
typedef struct LinkRequest {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, counter_offsets, cookies;
    uint32_t n, probe_flags, pid, unused;
} LinkRequest;

static int call_bpf(enum bpf_cmd command, const void *request, size_t size) {
    return (int)syscall(SYS_bpf, command, request, size);
}

static int create_outputs(void) {
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.map_type = BPF_MAP_TYPE_PERF_EVENT_ARRAY;
    request.key_size = request.value_size = sizeof(uint32_t);
    request.max_entries = sysconf(_SC_NPROCESSORS_CONF);
    request.map_flags = BPF_F_PRESERVE_ELEMS; /* Otherwise the map is emptied when tracedctl exits. */
    return call_bpf(BPF_MAP_CREATE, &request, sizeof(request));
}

static int load_program(int outputs) {
    /* uint32_t point = bpf_get_attach_cookie(context);
     * bpf_perf_event_output(context, outputs, BPF_F_CURRENT_CPU, &point, sizeof(point));
     * return 0; */
    const struct bpf_insn code[] = {
        { BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_6, BPF_REG_1 },
        { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_attach_cookie },
        { BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_0, .off = -4 },
        { BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_6 },
        { BPF_LD | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = outputs },
        { 0 },
        { BPF_ALU | BPF_MOV, BPF_REG_3, .imm = (int32_t)BPF_F_CURRENT_CPU },
        { BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10 },
        { BPF_ALU64 | BPF_ADD, BPF_REG_4, .imm = -4 },
        { BPF_ALU64 | BPF_MOV, BPF_REG_5, .imm = 4 },
        { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_output },
        { BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 0 },
        { BPF_JMP | BPF_EXIT },
    };
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = BPF_PROG_TYPE_KPROBE;
    request.expected_attach_type = ATTACH_UPROBE_MULTI;
    request.insns = (uintptr_t)code;
    request.insn_cnt = G_N_ELEMENTS(code);
    request.license = (uintptr_t) "Dual MIT/GPL";
    g_strlcpy(request.prog_name, "traced_probe", sizeof(request.prog_name));
    return call_bpf(BPF_PROG_LOAD, &request, sizeof(request));
}

/* A folder cannot be probed, so this only shows how far the kernel gets. */
static int refusal_of_folder(const Links *links, pid_t pid) {
    const uint64_t zero = 0;
    return links_open(links, "/", &zero, &zero, 1, pid) < 0 ? errno : 0;
}

Links *links_new(void) {
    Links *links = g_new(Links, 1);
    links->outputs = create_outputs();
    links->program = links->outputs >= 0 ? load_program(links->outputs) : -1;
    /* The first kernels with these links bound them to one thread. The fix came with the check of the pid. */
    if (links->program < 0 || refusal_of_folder(links, 0) != EBADF || refusal_of_folder(links, -1) != EINVAL)
        g_clear_pointer(&links, links_free);
    return links;
}

void links_free(Links *links) {
    if (links && links->program >= 0)
        close(links->program);
    if (links && links->outputs >= 0)
        close(links->outputs);
    g_free(links);
}

bool links_set_output(const Links *links, uint32_t cpu, int event_fd) {
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.map_fd = links->outputs;
    request.key = (uintptr_t)&cpu;
    request.value = (uintptr_t)&event_fd;
    return call_bpf(BPF_MAP_UPDATE_ELEM, &request, sizeof(request)) == 0;
}

int links_open(const Links *links, const char *path, const uint64_t *offsets, const uint64_t *points,
               uint32_t n, pid_t pid) {
    const LinkRequest request = {
        .program = links->program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)offsets,
        .cookies = (uintptr_t)points,
        .n = n,
        .pid = pid,
    };
    return call_bpf(BPF_LINK_CREATE, &request, sizeof(request));
}
