// Echo is a server for the tests: it answers each line with its name and the
// line. Its arguments are an address and that name.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	name := os.Args[2]
	l, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go func() {
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, name, lines.Text())
				}
			}()
		}
	}()
	fmt.Println(name, "is ready")
	<-stop
	fmt.Fprintln(os.Stderr, name, "said goodbye")
	if name == "stubborn" {
		<-stop
	}
}
