// Command example is the README's: it sends one message with the official Go
// client, and consumes it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("fatal")
	servers := primitive.NamesrvAddr{"127.0.0.1:9876"}

	p, err := rocketmq.NewProducer(producer.WithNameServer(servers))
	check(err)
	check(p.Start())
	_, err = p.SendSync(context.Background(), primitive.NewMessage("greetings", []byte("hello")))
	check(err)

	got := make(chan []byte)
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(servers), consumer.WithGroupName("readers"))
	check(err)
	check(c.Subscribe("greetings", consumer.MessageSelector{},
		func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			got <- batch[0].Body
			return consumer.ConsumeSuccess, nil
		}))
	check(c.Start())
	fmt.Printf("%s\n", <-got)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
