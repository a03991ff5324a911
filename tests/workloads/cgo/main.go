// usage: cgo MILLISECONDS
// Spins in C that has other uses for the frame pointer, three times as long from viaFirst as from
// viaSecond.
package main

/*
volatile unsigned long sink;
__attribute__((noinline)) void c_inner(unsigned long n) {
#ifdef __x86_64__
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
	while (n--) sink += n;
}
__attribute__((noinline)) void c_outer(unsigned long n) { c_inner(n); sink++; }
*/
import "C"

import (
	"os"
	"strconv"
	"syscall"
)

//go:noinline
func viaFirst() { C.c_outer(900000) }

//go:noinline
func viaSecond() { C.c_outer(300000) }

func main() {
	milliseconds, _ := strconv.ParseInt(os.Args[1], 10, 64)
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < milliseconds*1e6; {
		viaFirst()
		viaSecond()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
