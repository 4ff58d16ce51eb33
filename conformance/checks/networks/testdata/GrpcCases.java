import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** What a user of the gRPC client does, through the proxy at the address given. Each case prints its end. */
public final class GrpcCases {
    private static final Duration PATIENCE = Duration.ofSeconds(90);
    private static final Duration LONG = Duration.ofMinutes(10);
    private static final Duration BRIEF = Duration.ofSeconds(1);

    private final ClientServiceProvider provider = ClientServiceProvider.loadService();
    private final Set<String> checked = ConcurrentHashMap.newKeySet();
    private final ClientConfiguration config;
    private final Producer producer;

    interface Case {
        void run() throws Exception;
    }

    private GrpcCases(String proxy) throws Exception {
        config = ClientConfiguration.newBuilder().setEndpoints(proxy).enableSsl(false).setRequestTimeout(Duration.ofSeconds(30)).build();
        producer = provider.newProducerBuilder().setClientConfiguration(config)
            .setTopics("normal", "ordered", "delayed", "transactional", "poison")
            .setTransactionChecker(message -> {
                checked.add(text(message));
                return text(message).equals("forgotten") ? TransactionResolution.COMMIT : TransactionResolution.UNKNOWN;
            }).build();
    }

    public static void main(String[] args) throws Exception {
        System.out.println("stories");
        GrpcCases s = new GrpcCases(args[0]);
        List<Thread> threads = new ArrayList<>();
        Map.<String, Case>of("normal", s::normal, "ordered", s::ordered, "delayed", s::delayed, "transactional", s::transactional,
            "dead-letter", s::deadLetter).forEach((name, steps) -> threads.add(new Thread(() -> {
                try {
                    steps.run();
                    System.out.println(name + ": ok");
                } catch (Exception e) {
                    System.out.println(name + ": " + e + ", caused by " + e.getCause());
                }
            })));
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
        Runtime.getRuntime().halt(0);
    }

    /** A message arrives as it was sent, another tag does not, and one that is handed back comes again. */
    private void normal() throws Exception {
        SimpleConsumer consumer = consumer("normal", "normal", "wanted");
        producer.send(message("normal", "other").setTag("unwanted").build());
        var receipt = producer.send(message("normal", "grüße").setTag("wanted").setKeys("key").addProperty("colour", "blue").build());
        MessageView got = next(consumer, LONG);
        same(List.of("grüße", receipt.getMessageId(), "wanted", List.of("key"), "blue", 1), List.of(text(got), got.getMessageId(),
            got.getTag().orElse(""), List.copyOf(got.getKeys()), got.getProperties().get("colour"), got.getDeliveryAttempt()));
        consumer.changeInvisibleDuration(got, BRIEF);
        MessageView again = next(consumer, LONG);
        same(List.of(receipt.getMessageId(), 2), List.of(again.getMessageId(), again.getDeliveryAttempt()));
        consumer.ack(again);
    }

    /** A push consumer gets each group in order, though it fails once in the middle. */
    private void ordered() throws Exception {
        Map<String, List<String>> want = new TreeMap<>();
        for (int i = 0; i < 45; i++) {
            producer.send(message("ordered", "" + i).setMessageGroup("group" + i % 3).build());
            want.computeIfAbsent("group" + i % 3, group -> new ArrayList<>()).add("" + i);
        }
        BlockingQueue<MessageView> done = new LinkedBlockingQueue<>();
        provider.newPushConsumerBuilder().setClientConfiguration(config).setConsumerGroup("ordered")
            .setSubscriptionExpressions(Map.of("ordered", FilterExpression.SUB_ALL)).setMessageListener(message -> {
                if (text(message).equals("20") && message.getDeliveryAttempt() == 1) {
                    return ConsumeResult.FAILURE;
                }
                done.add(message);
                return ConsumeResult.SUCCESS;
            }).build();
        Map<String, List<String>> got = new TreeMap<>();
        takeInto(got, done, 45);
        // These come only once the others have been acknowledged.
        for (String group : want.keySet()) {
            producer.send(message("ordered", "last").setMessageGroup(group).build());
            want.get(group).add("last");
        }
        takeInto(got, done, want.size());
        same(want, got);
    }

    private static void takeInto(Map<String, List<String>> groups, BlockingQueue<MessageView> queue, int count) throws Exception {
        for (int i = 0; i < count; i++) {
            MessageView message = Objects.requireNonNull(queue.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS), () -> "only " + groups);
            groups.computeIfAbsent(message.getMessageGroup().orElse(""), group -> new ArrayList<>()).add(text(message));
        }
    }

    /** A message comes at its time, which timers keep to the second. */
    private void delayed() throws Exception {
        SimpleConsumer consumer = consumer("delayed", "delayed", "*");
        long due = System.currentTimeMillis() + 5000;
        producer.send(message("delayed", "tomorrow").setDeliveryTimestamp(due + Duration.ofHours(20).toMillis()).build());
        producer.send(message("delayed", "soon").setDeliveryTimestamp(due).build());
        MessageView got = next(consumer, LONG);
        same(List.of("soon", due, true), List.of(text(got), got.getDeliveryTimestamp().orElse(0L), System.currentTimeMillis() >= due - 1000));
        consumer.ack(got);
    }

    /** Of three transactions one is rolled back, one committed, and one left to the broker's check. */
    private void transactional() throws Exception {
        SimpleConsumer consumer = consumer("transactional", "transactional", "*");
        begin("rolled back").rollback();
        begin("committed").commit();
        MessageView got = next(consumer, LONG);
        same("committed", text(got));
        consumer.ack(got);
        begin("forgotten");
        got = next(consumer, LONG);
        same(List.of("forgotten", true), List.of(text(got), checked.contains("forgotten")));
        consumer.ack(got);
    }

    private Transaction begin(String text) throws Exception {
        Transaction transaction = producer.beginTransaction();
        producer.send(message("transactional", text).build(), transaction);
        return transaction;
    }

    /** A message that is never acknowledged ends among the dead letters. */
    private void deadLetter() throws Exception {
        SimpleConsumer consumer = consumer("poison", "poison", "*");
        SimpleConsumer undertaker = consumer("after-poison", "%DLQ%poison", "*");
        producer.send(message("poison", "poison").build());
        same(1, next(consumer, BRIEF).getDeliveryAttempt());
        same(2, next(consumer, BRIEF).getDeliveryAttempt());
        for (long end = System.nanoTime() + PATIENCE.toNanos(); System.nanoTime() < end; ) {
            same(List.of(), consumer.receive(1, BRIEF)); // the proxy moves it as it is taken a third time
            for (MessageView dead : undertaker.receive(1, LONG)) {
                same("poison", text(dead));
                return;
            }
        }
        throw new IllegalStateException("no dead letter came");
    }

    private SimpleConsumer consumer(String group, String topic, String tags) throws Exception {
        return provider.newSimpleConsumerBuilder().setClientConfiguration(config).setConsumerGroup(group)
            .setAwaitDuration(Duration.ofSeconds(5)).setSubscriptionExpressions(Map.of(topic, new FilterExpression(tags))).build();
    }

    private MessageBuilder message(String topic, String text) {
        return provider.newMessageBuilder().setTopic(topic).setBody(text.getBytes(UTF_8));
    }

    private static MessageView next(SimpleConsumer consumer, Duration invisible) throws Exception {
        for (long end = System.nanoTime() + PATIENCE.toNanos(); System.nanoTime() < end; ) {
            for (MessageView message : consumer.receive(1, invisible)) {
                return message;
            }
        }
        throw new IllegalStateException("no message came");
    }

    private static String text(MessageView message) {
        return UTF_8.decode(message.getBody()).toString();
    }

    private static void same(Object want, Object got) {
        if (!want.equals(got)) {
            throw new IllegalStateException("expected " + want + ", and got " + got);
        }
    }
}
