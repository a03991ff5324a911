// Burns time in a → b → c, in two goroutines that allocate. Usage: spin MILLISECONDS DEPTH
package main

import (
	"os"
	"strconv"
	"time"
)

var kept []byte

//go:noinline
func c(length time.Duration) (sum int) {
	for start := time.Now(); time.Since(start) < length; kept = make([]byte, 20000) {
		for i := 0; i < 100000; i++ {
			sum += i ^ sum>>3
		}
	}
	return sum
}

//go:noinline
func b(length time.Duration) int { return c(length) + 1 }

//go:noinline
func a(length time.Duration, depth int) int {
	if depth > 1 {
		return a(length, depth-1) + 1
	}
	return b(length) + 1
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	depth, _ := strconv.Atoi(os.Args[2])
	length := time.Duration(milliseconds) * time.Millisecond
	done := make(chan int)
	go func() { done <- a(length, depth) }()
	a(length, depth)
	<-done
}
