import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyRemotingClient;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The client's side of the conversations in this folder. The argument is the broker's address. */
public class Talk {
    /** Every class of character that one of Java's JSON writers treats in its own way. */
    static final String TEXT = "é中😀\0\37\b\t\n\f\r\"\\/<&'\177\u0085\u009f\u00a0\u2028\u2029.";

    public static void main(String[] args) {
        try {
            keyValues();
            messages();
            longTopic(args[0]);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static void keyValues() throws Exception {
        DefaultMQAdminExt admin = new DefaultMQAdminExt(20000);
        admin.setClientIP("127.0.0.1");
        admin.start();
        admin.createAndUpdateKvConfig("space", "key", TEXT);
        admin.getKVConfig("space", "key");
        try {
            admin.getKVConfig("space", TEXT);
        } catch (MQClientException expected) {
            // Its remark quotes the key.
        }
        admin.shutdown();
    }

    static void messages() throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("writers");
        producer.setSendMsgTimeout(20000);
        producer.setClientIP("127.0.0.1");
        producer.start();
        for (int tries = 1; ; tries++) {
            try {
                producer.send(message("single"), (queues, message, unused) -> queues.get(0), null);
                break;
            } catch (MQClientException noRouteYet) {
                if (tries == 30) {
                    throw noRouteYet;
                }
                Thread.sleep(1000);
            }
        }
        MessageQueue queue = new MessageQueue("Orders", "broker-a", 0);
        producer.send(List.of(message("first"), message("second")), queue);
        producer.sendOneway(message("one-way"), queue);
        while (producer.maxOffset(queue) < 4) {
            Thread.sleep(500);
        }
        producer.shutdown();

        DefaultMQPullConsumer consumer = new DefaultMQPullConsumer("readers");
        consumer.setClientIP("127.0.0.1");
        consumer.start();
        consumer.pull(queue, "标签😀", 0, 32);
        consumer.shutdown();
    }

    static Message message(String body) {
        Message message = new Message("Orders", "标签😀", "clé", 7, (body + TEXT).getBytes(StandardCharsets.UTF_8), true);
        message.putUserProperty("note", TEXT);
        return message;
    }

    /** Only a retry topic is long enough for a V2 record, and the producer refuses to name one. */
    static void longTopic(String broker) throws Exception {
        NettyRemotingClient client = new NettyRemotingClient(new NettyClientConfig());
        client.start();
        String topic = "%RETRY%" + "g".repeat(130);
        RemotingCommand send = request(310, Map.of(
            "a", "writers", "b", topic, "c", "TBW102", "d", "1", "e", "0", "f", "0", "g", "1700000000000", "h", "7", "j", "2"));
        send.setBody("long".getBytes(StandardCharsets.UTF_8));
        RemotingCommand sent = client.invokeSync(broker, send, 20000);
        if (sent.getCode() == 0) {
            long offset = Long.parseLong(sent.getExtFields().get("msgId").replaceAll(".*(.{16})", "$1"), 16);
            client.invokeSync(broker, request(33, Map.of("topic", topic, "offset", "" + offset)), 20000);
        }
    }

    static RemotingCommand request(int code, Map<String, String> fields) {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        fields.forEach(request::addExtField);
        return request;
    }
}
