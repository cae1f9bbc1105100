// This program does for each line of its input what a service would do for an event: once, among all replicas.
//
// Usage: service BROKERS TOPIC
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"

	"github.com/seenlog/seenlog/repository"
)

func main() {
	ctx := context.Background()
	seen, err := repository.Open(ctx, repository.Config{Brokers: strings.Split(os.Args[1], ","), Topic: os.Args[2], Capacity: 100_000})
	if err != nil {
		log.Fatal(err)
	}
	defer seen.Close()

	var calls sync.WaitGroup
	defer calls.Wait()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		id := lines.Text()
		calls.Go(func() {
			_, err := seen.Do(ctx, id, func(context.Context) error {
				_, err := fmt.Println(id)
				return err
			})
			if err != nil {
				log.Fatal(err)
			}
		})
	}
}
