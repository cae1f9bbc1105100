// Command testbed gives scripts and developers the brokers that the tests use.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/seenlog/seenlog/integration/testbed"
)

type serveCmd struct {
	Nodes int `default:"1" help:"Number of brokers."`
	Heap  int `default:"1024" help:"Each broker's heap, in MiB."`
}

func (c serveCmd) Run(ctx context.Context) error {
	cluster, err := testbed.StartCluster(ctx, testbed.Options{Nodes: c.Nodes, HeapMiB: c.Heap})
	if err != nil {
		return err
	}
	fmt.Printf("export SEENLOG_TEST_BROKERS=%s\n", strings.Join(cluster.Brokers(), ","))
	<-ctx.Done()
	return cluster.Close()
}

type jarsCmd struct {
	POM string `arg:"" optional:"" type:"existingfile" help:"A pom.xml. The default is the broker's."`
}

func (c jarsCmd) Run(ctx context.Context) error {
	dir, err := c.resolve(ctx)
	if err != nil {
		return err
	}
	fmt.Println(dir)
	return nil
}

func (c jarsCmd) resolve(ctx context.Context) (string, error) {
	if c.POM == "" {
		return testbed.KafkaJars(ctx)
	}
	return testbed.Jars(ctx, c.POM)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var cli struct {
		Serve serveCmd `cmd:"" help:"Run Apache Kafka on the local JVM until interrupted."`
		Jars  jarsCmd  `cmd:"" help:"Fetch the jars of a pom.xml, and print their folder."`
	}
	command := kong.Parse(&cli, kong.BindTo(ctx, (*context.Context)(nil)))
	command.FatalIfErrorf(command.Run())
}
