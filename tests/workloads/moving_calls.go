// Calls that move between threads and stacks. It prints how long they took by its own clock.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

type server struct{ inside int64 }

// It outgrows a new goroutine's stack several times.
//
//go:noinline
func descend(depth int) int {
	var ballast [256]int
	ballast[depth] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + ballast[depth]
}

//go:noinline
func (s *server) handle(milliseconds int) int {
	start := time.Now()
	descend(19)
	time.Sleep(time.Duration(milliseconds) * time.Millisecond)
	runtime.Gosched()
	atomic.AddInt64(&s.inside, int64(time.Since(start)))
	if milliseconds > 20 {
		return 1
	}
	return 0
}

//go:noinline
func risky(fails bool) {
	if fails {
		panic("planned")
	}
}

func main() {
	var s server
	var group sync.WaitGroup
	for i := 0; i < 30; i++ {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			defer func() { recover() }()
			s.handle(10 + i%3*10)
			risky(i == 0)
		}(i)
	}
	group.Wait()
	fmt.Println(s.inside)
}
