import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A transactional producer. */
final class Transactor implements Driver.Client, TransactionListener {
    private final TransactionMQProducer producer;
    private final String check;
    private List<Talk.Received> checked = new ArrayList<>();

    Transactor(Talk.Request request) throws MQClientException {
        check = request.producer.check;
        producer = new TransactionMQProducer(request.producer.group, Signing.hook(request));
        Driver.configure(producer, request, request.producer);
        producer.setSendMsgTimeout(request.producer.timeoutMillis);
        producer.setTransactionListener(this);
        producer.start();
    }

    private static LocalTransactionState state(String outcome) {
        return switch (outcome) {
            case "commit" -> LocalTransactionState.COMMIT_MESSAGE;
            case "rollback" -> LocalTransactionState.ROLLBACK_MESSAGE;
            default -> LocalTransactionState.UNKNOW;
        };
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
        return state((String) outcome);
    }

    @Override
    public synchronized LocalTransactionState checkLocalTransaction(MessageExt message) {
        checked.add(Talk.Received.of(message));
        return state(check);
    }

    private synchronized void take(Talk.Reply reply) {
        reply.messages = checked;
        checked = new ArrayList<>();
    }

    @Override
    public void handle(Talk.Request request, Talk.Reply reply) throws MQClientException {
        switch (request.op) {
            case "take" -> take(reply);
            case "transact" -> {
                reply.receipt = new Talk.Receipt();
                reply.receipt.id = producer.sendMessageInTransaction(request.messages.get(0).official(), request.outcome).getMsgId();
            }
            default -> throw new IllegalArgumentException("a transactional producer cannot do " + request.op);
        }
    }

    @Override
    public void close() {
        producer.shutdown();
    }
}
