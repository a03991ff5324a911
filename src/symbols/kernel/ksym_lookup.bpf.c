// Has the kernel name one of its addresses, as it would in a stack dump, or find a name.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

char answer[640]; // the longest symbol, two numbers and the name of a module

SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *question)
{
    return BPF_SNPRINTF(answer, sizeof answer, "%pS", question->args[0]) < 0;
}

struct name_question {
    __u64 address; // the answer, or 0
    __u64 name[16];
};

SEC("syscall")
int find_name(struct name_question *question)
{
    struct name_question copy = *question;
    bpf_kallsyms_lookup_name((const char *)copy.name, sizeof copy.name, 0, &copy.address);
    question->address = copy.address;
    return 0;
}
