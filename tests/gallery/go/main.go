// Exercises the runtime: the network poller, preemption by signal, faults and child processes.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os/exec"
	"runtime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serveSquares(listener net.Listener) {
	for {
		go func(connection net.Conn) {
			var number int
			must(fmt.Fscanln(bufio.NewReader(connection), &number))
			must(fmt.Fprint(connection, number*number))
			connection.Close()
		}(must(listener.Accept()))
	}
}

func askSquare(address net.Addr, number int, squares chan<- int) {
	connection := must(net.Dial("tcp", address.String()))
	must(fmt.Fprintln(connection, number))
	must(fmt.Sscan(string(must(io.ReadAll(connection))), &number))
	squares <- number
}

func recovers(pointer *int) (recovered bool) {
	defer func() { recovered = recover() != nil }()
	*pointer = 1
	return
}

func main() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go serveSquares(listener)
	squares, total := make(chan int), 0
	for number := 1; number <= 100; number++ {
		go askSquare(listener.Addr(), number, squares)
	}
	for number := 1; number <= 100; number++ {
		total += <-squares
	}

	// A collection ends only if a signal preempts this loop.
	go func() {
		squares <- 0
		for {
		}
	}()
	<-squares
	runtime.GC()

	fmt.Print(total, recovers(nil), " ", string(must(exec.Command("echo", "child").Output())))
}
