import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A producer, which also looks messages up. */
final class Sender implements Driver.Client {
    private static final int MOST_FOUND = 32;

    private final DefaultMQProducer producer;

    Sender(Talk.Request request) throws MQClientException {
        producer = new DefaultMQProducer(request.producer.namespace, request.producer.group, Signing.hook(request), request.producer.trace, null);
        Driver.configure(producer, request, request.producer);
        producer.setSendMsgTimeout(request.producer.timeoutMillis);
        if (request.producer.uncompressed) {
            producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        }
        producer.start();
    }

    @Override
    public void handle(Talk.Request request, Talk.Reply reply) throws Exception {
        if (request.op.equals("send")) {
            reply.receipt = send(request);
        } else if (request.op.equals("recall")) {
            Features.callNewer(producer, "recallMessage", request.topic, request.key);
        } else {
            reply.messages = Talk.Received.of(find(request));
        }
    }

    private List<MessageExt> find(Talk.Request request) throws Exception {
        return switch (request.op) {
            case "findByKey" -> producer.queryMessage(request.topic, request.key, MOST_FOUND, 0, Long.MAX_VALUE).getMessageList();
            // viewMessage would first read this id as an offset id, and dial whatever address that gave.
            case "findByID" -> List.of(producer.getDefaultMQProducerImpl().queryMessageByUniqKey(request.topic, request.key));
            case "findByOffsetID" -> List.of(producer.viewMessage(request.topic, request.key));
            case "request" -> List.of((MessageExt) Features.callNewer(producer, "request", request.messages.get(0).official(), producer.getSendMsgTimeout()));
            default -> throw new IllegalArgumentException("a producer cannot do " + request.op);
        };
    }

    private Talk.Receipt send(Talk.Request request) throws Exception {
        List<Message> batch = request.messages.stream().map(Talk.Message::official).toList();
        Message first = batch.get(0);
        if (request.mode.equals("oneWay")) {
            producer.sendOneway(first);
            return null;
        }
        SendResult result;
        if (request.mode.equals("async")) {
            result = sendAsync(first);
        } else if (request.queue != null) {
            result = producer.send(first, request.queue.official());
        } else {
            result = batch.size() == 1 ? producer.send(first) : producer.send(batch);
        }
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("the status is not SEND_OK: " + result);
        }
        Talk.Receipt receipt = new Talk.Receipt();
        receipt.id = result.getMsgId();
        receipt.offsetId = result.getOffsetMsgId();
        receipt.queue = Talk.Queue.of(result.getMessageQueue());
        receipt.offset = result.getQueueOffset();
        if (Features.has(result, "getRecallHandle")) {
            receipt.recallHandle = (String) Features.callNewer(result, "getRecallHandle");
        }
        return receipt;
    }

    private SendResult sendAsync(Message message) throws Exception {
        CompletableFuture<SendResult> done = new CompletableFuture<>();
        producer.send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                done.complete(result);
            }

            @Override
            public void onException(Throwable cause) {
                done.completeExceptionally(cause);
            }
        });
        return done.get();
    }

    @Override
    public void close() {
        producer.shutdown();
    }
}
