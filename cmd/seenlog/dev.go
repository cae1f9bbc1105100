package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/seenlog/seenlog/kafkatest"
)

type devCmd struct {
	Port   uint16     `default:"9092" help:"The port on 127.0.0.1; 0 picks a free one."`
	Create []keyValue `sep:";" placeholder:"TOPIC=PARTITIONS" help:"Create a topic, such as one for relay to read; repeatable."`
}

func (*devCmd) Help() string {
	return `Prints the broker's address and runs until interrupted. It keeps everything in memory, and is not Apache Kafka: use it only to try things out.

Example:

	seenlog dev --port 9092 &
	printf 'a\nb\na\n' | seenlog filter --brokers 127.0.0.1:9092 --topic seen`
}

func (c *devCmd) Run(ctx context.Context, con *console) error {
	topics := map[string]int{}
	for topic, text := range lastOfEach(c.Create) {
		partitions, err := strconv.Atoi(text)
		if err != nil || partitions < 1 {
			return usageErrorf("--create %s: a topic needs at least one partition, not %s", topic, printable(text))
		}
		topics[topic] = partitions
	}
	broker, err := kafkatest.Start(kafkatest.WithPort(int(c.Port)))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or 0 for a free one", err)
	}
	defer broker.Close()
	for topic, partitions := range topics {
		if err := broker.CreateTopic(topic, partitions); err != nil {
			return err
		}
	}

	address := strings.Join(broker.Brokers(), ",")
	if err := con.printf("%s\n", address); err != nil {
		return err
	}
	con.notef("the broker runs until Ctrl-C; in another shell: export %s=%s", brokersVariable, address)
	<-ctx.Done()
	return nil
}
