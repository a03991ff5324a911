// The variant for Linux before 5.17: see capture/bpf_old_kernel.h.
#define OLD_KERNEL
#include "capture/sleepers.bpf.c"
