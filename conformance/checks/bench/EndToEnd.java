import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** Takes a name server, a topic and a period in milliseconds. Prints the second period's rate, and all that it sent. */
public final class EndToEnd {
    private static final AtomicLong SENT = new AtomicLong();
    private static final AtomicLong RECEIVED = new AtomicLong();

    public static void main(String[] args) {
        try {
            run(args[0], args[1], Long.parseLong(args[2]));
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void run(String nameServer, String topic, long millis) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("javaReaders");
        consumer.setNamesrvAddr(nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            RECEIVED.addAndGet(messages.size());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        DefaultMQProducer producer = new DefaultMQProducer("javaWriters");
        producer.setNamesrvAddr(nameServer);
        producer.start();
        sendFor(producer, topic, millis);
        long before = SENT.get();
        long began = System.nanoTime();
        sendFor(producer, topic, millis);
        System.out.println("figures: " + (SENT.get() - before) * 1e9 / (System.nanoTime() - began) + " " + SENT.get());
    }

    private static void sendFor(DefaultMQProducer producer, String topic, long millis) throws Exception {
        long end = System.currentTimeMillis() + millis;
        List<Callable<Void>> threads = new ArrayList<>();
        for (int i = 0; i < 16; i++) {
            threads.add(() -> {
                while (System.currentTimeMillis() < end) {
                    if (producer.send(new Message(topic, new byte[1024])).getSendStatus() == SendStatus.SEND_OK) {
                        SENT.incrementAndGet();
                    }
                }
                return null;
            });
        }
        for (Future<Void> thread : Executors.newFixedThreadPool(16).invokeAll(threads)) {
            thread.get();
        }
        while (RECEIVED.get() < SENT.get()) {
            if (System.currentTimeMillis() > end + 120_000) {
                throw new IllegalStateException(RECEIVED + " of " + SENT + " messages came");
            }
            Thread.sleep(5);
        }
    }
}
