import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The types of talk.go, field for field. Go leaves out a field that has its zero value. */
public final class Talk {
    private Talk() {}

    public static final class Request {
        public long id;
        public String op;
        public String handle;
        public List<String> nameServers;
        public String accessKey;
        public String secretKey;
        public Options producer;
        public Options consumer;
        public String topic;
        public String mode = "";
        public List<Message> messages;
        public Queue queue;
        public long offset;
        public int max;
        public String outcome;
        public long time;
        public String key;
        public List<String> args = List.of();
    }

    public static final class Reply {
        public long id;
        public String error;
        public int code;
        public Receipt receipt;
        public List<Received> messages;
        public List<Queue> queues;
        public Pulled pulled;
        public long offset;
        public long time;
        public String output;
    }

    /** Those of a producer or of a consumer. */
    public static final class Options {
        public String group;
        public String style = "";
        public String tags = "*";
        public boolean vip;
        public boolean uncompressed;
        public int timeoutMillis;
        public int routeMillis;
        public String namespace;
        public boolean trace;
        public int heartbeatMillis;
        public boolean heartbeatV2;
        public String check;
        public String sql;
        public boolean fromLast;
        public int failures;
        public int maxRetries;
        public boolean hangs;
        public boolean assigned;
    }

    public static final class Queue {
        public String topic;
        public String broker;
        public int id;

        static Queue of(MessageQueue from) {
            Queue queue = new Queue();
            queue.topic = from.getTopic();
            queue.broker = from.getBrokerName();
            queue.id = from.getQueueId();
            return queue;
        }

        MessageQueue official() {
            return new MessageQueue(topic, broker, id);
        }
    }

    public static final class Message {
        public String topic;
        public String tag;
        public List<String> keys;
        public Map<String, String> properties;
        public byte[] body;

        org.apache.rocketmq.common.message.Message official() {
            var message = new org.apache.rocketmq.common.message.Message(topic, tag, body);
            if (keys != null) {
                message.setKeys(keys);
            }
            if (properties != null) {
                message.getProperties().putAll(properties);
            }
            return message;
        }
    }

    public static final class Receipt {
        public String id;
        public String offsetId;
        public Queue queue;
        public long offset;
        public String recallHandle;
    }

    public static final class Received {
        public Message message = new Message();
        public Receipt receipt = new Receipt();
        public long storedAt;
        public long deliveredAt;
        public int retries;

        static List<Received> of(List<MessageExt> messages) {
            return messages == null ? List.of() : messages.stream().map(Received::of).toList();
        }

        static Received of(MessageExt from) {
            Received to = new Received();
            to.message.topic = from.getTopic();
            to.message.tag = from.getTags();
            to.message.keys = from.getKeys() == null ? null : List.of(from.getKeys().split(" "));
            to.message.properties = Map.copyOf(from.getProperties());
            to.message.body = from.getBody();
            to.receipt.id = from.getMsgId();
            to.receipt.offsetId = from instanceof MessageClientExt m ? m.getOffsetMsgId() : from.getMsgId();
            String broker = (String) Features.callIfPresent(from, "getBrokerName");
            to.receipt.queue = Queue.of(new MessageQueue(from.getTopic(), broker, from.getQueueId()));
            to.receipt.offset = from.getQueueOffset();
            to.storedAt = from.getStoreTimestamp();
            to.deliveredAt = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
            to.retries = from.getReconsumeTimes();
            return to;
        }
    }

    public static final class Pulled {
        public String status;
        public long next;
        public long min;
        public long max;
    }
}
