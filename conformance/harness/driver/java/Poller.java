import java.util.List;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/** A lite pull consumer. 4.5.2 has none, so this file is not compiled for it and no other names it. */
final class Poller implements AutoCloseable {
    private final DefaultLitePullConsumer lite;
    private final Thread thread;
    private volatile boolean closed;

    Poller(Talk.Request request, AllocateMessageQueueStrategy allocation, Consumer<List<MessageExt>> deliver) throws MQClientException {
        lite = new DefaultLitePullConsumer(request.consumer.group, Signing.hook(request));
        Driver.configure(lite, request, request.consumer);
        lite.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        lite.setAllocateMessageQueueStrategy(allocation);
        lite.setAutoCommit(false);
        lite.subscribe(request.topic, request.consumer.tags);
        lite.start();
        thread = new Thread(() -> {
            while (!closed) {
                List<MessageExt> messages = lite.poll(100);
                if (!messages.isEmpty()) {
                    lite.commitSync();
                    deliver.accept(messages);
                }
            }
        });
        thread.start();
    }

    @Override
    public void close() throws InterruptedException {
        closed = true;
        thread.join();
        lite.shutdown();
    }
}
