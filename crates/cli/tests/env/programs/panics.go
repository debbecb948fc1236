// Echoes its input, and fails as its first byte says.
package main

import (
	"os"
	"sync"
)

func pick(index int) int { return []int{1, 2, 3}[index] }

func follow(pointer *int) int { return *pointer }

func unlock() { new(sync.Mutex).Unlock() }

func survive() {
	defer func() { recover() }()
	pick(len(os.Args) + 3)
}

func main() {
	input := make([]byte, 200)
	length, _ := os.Stdin.Read(input)
	os.Stderr.Write(input[:length])
	switch input[0] {
	case 'i':
		os.Exit(pick(length + 3))
	case 'n':
		os.Exit(follow(nil))
	case 'g':
		result := make(chan int)
		go func() { result <- pick(length + 3) }()
		<-result
	case 'u':
		unlock()
	case 'r':
		survive()
	case 'x':
		os.Exit(2)
	}
}
