// Has the kernel name one of its addresses, as it would in a stack dump.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

char answer[640]; // the longest symbol, two numbers and the name of a module

SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *question)
{
    return BPF_SNPRINTF(answer, sizeof answer, "%pS", question->args[0]) < 0;
}
