package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;

/** Sends and receives one message through the proxy at the address given. */
public final class Grpc {
    public static void main(String[] args) {
        try {
            System.out.println("received " + roundTrip(args[0]));
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static String roundTrip(String proxy) throws Exception {
        ClientServiceProvider provider = ClientServiceProvider.loadService();
        ClientConfiguration config = ClientConfiguration.newBuilder().setEndpoints(proxy).enableSsl(false).setRequestTimeout(Duration.ofSeconds(30)).build();
        provider.newProducerBuilder().setClientConfiguration(config).setTopics("TestTopic").build()
            .send(provider.newMessageBuilder().setTopic("TestTopic").setBody("hello".getBytes(UTF_8)).build());
        SimpleConsumer consumer = provider.newSimpleConsumerBuilder().setClientConfiguration(config).setConsumerGroup("readers")
            .setAwaitDuration(Duration.ofSeconds(5)).setSubscriptionExpressions(Map.of("TestTopic", FilterExpression.SUB_ALL)).build();
        List<MessageView> got = List.of();
        while (got.isEmpty()) {
            got = consumer.receive(1, Duration.ofSeconds(30));
        }
        consumer.ack(got.get(0));
        return UTF_8.decode(got.get(0).getBody()).toString();
    }
}
