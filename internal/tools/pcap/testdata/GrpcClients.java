import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.PushConsumer;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** The gRPC SDK's side of grpc.pcap.gz. Clients.java has the remoting side. */
public class GrpcClients {
    static final ClientServiceProvider SDK = ClientServiceProvider.loadService();

    public static void main(String[] args) {
        try {
            run();
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static ClientConfiguration config(boolean tls) {
        return ClientConfiguration.newBuilder().setEndpoints("127.0.0.1:8081").enableSsl(tls).setRequestTimeout(Duration.ofSeconds(30))
            .setCredentialProvider(new StaticSessionCredentialsProvider("shop", "not-a-secret", "not-a-token")).build();
    }

    static MessageBuilder message(String topic, String key, String text) {
        return SDK.newMessageBuilder().setTopic(topic).setTag("paid").setKeys(key).setBody(text.getBytes());
    }

    static void run() throws Exception {
        CountDownLatch checked = new CountDownLatch(1);
        Producer shop = SDK.newProducerBuilder().setClientConfiguration(config(false)).setTopics("orders", "steps")
            .setTransactionChecker(message -> {
                checked.countDown();
                return TransactionResolution.COMMIT;
            }).build();
        SimpleConsumer billing = SDK.newSimpleConsumerBuilder().setClientConfiguration(config(false)).setConsumerGroup("billing")
            .setAwaitDuration(Duration.ofSeconds(5)).setSubscriptionExpressions(Map.of("orders", FilterExpression.SUB_ALL)).build();
        billing.receive(1, Duration.ofSeconds(30));

        // The remoting client answers order-1 with order-2, which is compressed.
        shop.send(message("orders", "order-1", "by gRPC").addProperty("colour", "blue").build());
        shop.send(message("orders", "order-3", "over several frames ".repeat(2000)).build());
        Transaction undone = shop.beginTransaction();
        shop.send(message("orders", "order-4", "rolled back").build(), undone);
        undone.rollback();
        shop.send(message("orders", "order-5", "checked back").build(), shop.beginTransaction());
        long later = System.currentTimeMillis() + 600_000;
        shop.recallMessage("later", shop.send(message("later", "order-6", "recalled").setDeliveryTimestamp(later).build()).getRecallHandle());
        for (int acknowledged = 0; acknowledged < 4; ) {
            for (MessageView m : billing.receive(8, Duration.ofSeconds(30))) {
                if (m.getKeys().contains("order-2") && m.getDeliveryAttempt() == 1) {
                    billing.changeInvisibleDuration(m, Duration.ofSeconds(1));
                } else {
                    billing.ack(m);
                    acknowledged++;
                }
            }
        }
        checked.await();

        // An ordered group gives up on step-1, and then gets step-2.
        CountDownLatch done = new CountDownLatch(1);
        PushConsumer shipping = SDK.newPushConsumerBuilder().setClientConfiguration(config(false)).setConsumerGroup("shipping")
            .setSubscriptionExpressions(Map.of("steps", FilterExpression.SUB_ALL)).setMessageListener(m -> {
                if (m.getKeys().contains("step-1")) {
                    return ConsumeResult.FAILURE;
                }
                done.countDown();
                return ConsumeResult.SUCCESS;
            }).build();
        for (String key : List.of("step-1", "step-2")) {
            shop.send(message("steps", key, "in order").setMessageGroup("parcel").build());
        }
        done.await();
        Thread.sleep(1000);

        try {
            shop.send(message("odrers", "order-7", "to no topic").build());
        } catch (Exception expected) {
            System.out.println(expected);
        }
        SDK.newProducerBuilder().setClientConfiguration(config(true)).setTopics("orders").build().close();
        billing.close();
        shop.close();
    }
}
