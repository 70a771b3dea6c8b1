// Burns CPU for each line that it reads.
package main

import (
	"bufio"
	"fmt"
	"os"
)

//go:noinline
func work(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i % 7
	}
	return
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(work(70000000))
	}
}
