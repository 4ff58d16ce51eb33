import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** A consumer of any style. */
final class Receiver implements Driver.Client {
    private final String topic;
    private final Talk.Options options;
    private final AutoCloseable consumer;
    /** Null unless the style is "pull". */
    private DefaultMQPullConsumer puller;

    private List<Talk.Received> inbox = new ArrayList<>();
    private volatile List<Talk.Queue> assigned = List.of();

    Receiver(Talk.Request request) throws MQClientException, ReflectiveOperationException {
        topic = request.topic;
        options = request.consumer;
        consumer = switch (options.style) {
            case "pull" -> startPull(request);
            case "litePull" -> startLitePull(request);
            default -> startPush(request);
        };
    }

    /** The default strategy, watched. */
    private final class Allocation extends AllocateMessageQueueAveragely {
        @Override
        public List<MessageQueue> allocate(String group, String id, List<MessageQueue> queues, List<String> ids) {
            List<MessageQueue> mine = super.allocate(group, id, queues, ids);
            if (queues.get(0).getTopic().equals(topic)) {
                assigned = mine.stream().map(Talk.Queue::of).toList();
            }
            return mine;
        }
    }

    private AutoCloseable startPush(Talk.Request request) throws MQClientException {
        DefaultMQPushConsumer push = new DefaultMQPushConsumer(options.namespace, options.group, Signing.hook(request), new Allocation(), options.trace, null);
        Driver.configure(push, request, options);
        push.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        push.setConsumeThreadMin(4);
        // Otherwise a shutdown can commit before the last delivery has been counted.
        Features.callIfPresent(push, "setAwaitTerminationMillisWhenShutdown", 10_000L);
        if (options.style.equals("broadcast")) {
            // 5.x moved MessageModel to another package, so it cannot be imported.
            push.setMessageModel(Enum.valueOf(push.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (options.style.equals("orderly")) {
            push.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                deliver(messages);
                return Features.fails(messages.get(0), options) ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            push.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                deliver(messages);
                return Features.fails(messages.get(0), options) ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        Features.subscribe(push, topic, options);
        push.start();
        return push::shutdown;
    }

    private AutoCloseable startLitePull(Talk.Request request) throws ReflectiveOperationException {
        Consumer<List<MessageExt>> deliver = this::deliver;
        return (AutoCloseable) Class.forName("Poller").getDeclaredConstructors()[0].newInstance(request, new Allocation(), deliver);
    }

    private AutoCloseable startPull(Talk.Request request) throws MQClientException {
        puller = new DefaultMQPullConsumer(options.group, Signing.hook(request));
        Driver.configure(puller, request, options);
        puller.setAllocateMessageQueueStrategy(new Allocation());
        puller.getRegisterTopics().add(topic);
        puller.start();
        return puller::shutdown;
    }

    private synchronized void deliver(List<MessageExt> messages) {
        inbox.addAll(Talk.Received.of(messages));
    }

    private synchronized void take(Talk.Reply reply) {
        reply.messages = inbox;
        reply.queues = assigned;
        inbox = new ArrayList<>();
    }

    @Override
    public void handle(Talk.Request request, Talk.Reply reply) throws Exception {
        if (request.op.equals("take")) {
            take(reply);
            return;
        }
        if (puller == null) {
            throw new IllegalArgumentException("only a pull consumer can do " + request.op);
        }
        MessageQueue queue = request.queue.official();
        switch (request.op) {
            case "pull" -> describe(puller.pullBlockIfNotFound(queue, options.tags, request.offset, request.max), reply);
            case "commit" -> {
                puller.updateConsumeOffset(queue, request.offset);
                puller.getOffsetStore().persist(queue);
            }
            case "committed" -> reply.offset = puller.fetchConsumeOffset(queue, true);
            case "minOffset" -> reply.offset = puller.minOffset(queue);
            case "maxOffset" -> reply.offset = puller.maxOffset(queue);
            case "offsetAt" -> reply.offset = puller.searchOffset(queue, request.time);
            case "earliest" -> reply.time = puller.earliestMsgStoreTime(queue);
            default -> throw new IllegalArgumentException("a consumer cannot do " + request.op);
        }
    }

    private static void describe(PullResult result, Talk.Reply reply) {
        reply.pulled = new Talk.Pulled();
        reply.pulled.status = result.getPullStatus().name();
        reply.pulled.next = result.getNextBeginOffset();
        reply.pulled.min = result.getMinOffset();
        reply.pulled.max = result.getMaxOffset();
        reply.messages = Talk.Received.of(result.getMsgFoundList());
    }

    @Override
    public void close() throws Exception {
        consumer.close();
    }
}
