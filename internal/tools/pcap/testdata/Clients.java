import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyRemotingClient;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The clients' side of the captures in this folder. The argument names the scenario. */
public class Clients {
    static final String BROKER = "127.0.0.1:10911";

    public static void main(String[] args) {
        try {
            DefaultMQAdminExt admin = new DefaultMQAdminExt(60_000);
            admin.start();
            admin.createAndUpdateTopicConfig(BROKER, new TopicConfig("orders", 2, 2, 6));
            Thread.sleep(3000);
            DefaultMQProducer shop = new DefaultMQProducer("shop", new AclClientRPCHook(new SessionCredentials("shop", "not-a-secret")));
            shop.setInstanceName("shop");
            shop.setSendMsgTimeout(60_000);
            shop.start();
            switch (args[0]) {
                case "tour" -> tour(admin, shop);
                case "tags" -> tags(shop);
                case "grpc" -> besideGrpc(admin, shop);
                default -> shop.send(order("paid", 1, "replicated"));
            }
            Thread.sleep(6000);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static Message order(String tag, int n, String text) {
        return new Message("orders", tag, "order-" + n, text.getBytes());
    }

    static DefaultMQPushConsumer consumer(String group, String name, String tags, MessageListenerConcurrently listener) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(group);
        consumer.setInstanceName(name);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setPollNameServerInterval(5000);
        consumer.subscribe("orders", tags);
        consumer.registerMessageListener(listener);
        return consumer;
    }

    /** Every kind of body, and order-2 failing once, for a pulling and a popping group. */
    static void tour(DefaultMQAdminExt admin, DefaultMQProducer shop) throws Exception {
        shop.send(order("paid", 1, "first"));
        shop.send(order("paid", 2, "fails once"));
        shop.send(new ArrayList<>(List.of(order("paid", 3, "batch a"), order("paid", 4, "batch b"))));
        int n = 5;
        for (CompressionType type : CompressionType.values()) {
            shop.setCompressType(type);
            shop.send(order("paid", n++, (type + " ").repeat(2000)));
        }
        TransactionMQProducer bank = new TransactionMQProducer("bank");
        bank.setInstanceName("shop");
        bank.setSendMsgTimeout(60_000);
        bank.setTransactionListener(new TransactionListener() {
            public LocalTransactionState executeLocalTransaction(Message m, Object arg) { return LocalTransactionState.COMMIT_MESSAGE; }
            public LocalTransactionState checkLocalTransaction(MessageExt m) { return LocalTransactionState.COMMIT_MESSAGE; }
        });
        bank.start();
        bank.sendMessageInTransaction(order("paid", n, "in a transaction"), null);

        CountDownLatch retried = new CountDownLatch(2);
        for (String group : List.of("billing", "audit")) {
            AtomicInteger tries = new AtomicInteger();
            DefaultMQPushConsumer consumer = consumer(group, group, "*", (messages, context) -> {
                if (messages.get(0).getKeys().equals("order-2")) {
                    if (tries.incrementAndGet() == 1) {
                        context.setDelayLevelWhenNextConsume(1);
                        return ConsumeConcurrentlyStatus.RECONSUME_LATER;
                    }
                    retried.countDown();
                }
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            if (group.equals("audit")) {
                admin.setMessageRequestMode(BROKER, "orders", group, MessageRequestMode.POP, 8, 60_000);
                consumer.setClientRebalance(false);
            }
            consumer.start();
        }

        NettyClientConfig config = new NettyClientConfig();
        config.setUseTLS(true);
        config.setConnectTimeoutMillis(60_000);
        NettyRemotingClient tls = new NettyRemotingClient(config);
        tls.start();
        tls.invokeSync("127.0.0.1:9876", RemotingCommand.createRequestCommand(106, null), 60_000);
        retried.await();
        Thread.sleep(6000);
    }

    /** Prepares for GrpcClients.java, pulls what that sends, and answers order-1 with order-2. */
    static void besideGrpc(DefaultMQAdminExt admin, DefaultMQProducer shop) throws Exception {
        for (var type : Map.of("orders", "MIXED", "steps", "FIFO", "later", "DELAY").entrySet()) {
            TopicConfig topic = new TopicConfig(type.getKey(), 2, 2, 6);
            topic.setAttributes(Map.of("+message.type", type.getValue()));
            admin.createAndUpdateTopicConfig(BROKER, topic);
        }
        for (String name : List.of("billing", "shipping")) {
            SubscriptionGroupConfig group = new SubscriptionGroupConfig();
            group.setGroupName(name);
            group.setConsumeMessageOrderly(name.equals("shipping"));
            group.setRetryMaxTimes(1);
            admin.createAndUpdateSubscriptionGroupConfig(BROKER, group);
        }
        while (!admin.fetchAllTopicList().getTopicList().containsAll(List.of("orders", "steps", "later"))) {
            Thread.sleep(1000);
        }
        CountDownLatch first = new CountDownLatch(1);
        consumer("audit", "audit", "*", (messages, context) -> {
            first.countDown();
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        }).start();
        System.out.println("ready");
        first.await();
        shop.send(order("paid", 2, "by remoting ".repeat(500)));
        Thread.sleep(400_000);
    }

    /** Two members of one group subscribe to different tags, and paid orders go missing. */
    static void tags(DefaultMQProducer shop) throws Exception {
        for (String tag : List.of("paid", "refunded")) {
            consumer("billing", tag.equals("paid") ? "invoices" : "refunds", tag, (messages, context) -> {
                System.out.println(tag + " got " + messages.get(0).getKeys());
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            }).start();
            Thread.sleep(2000);
        }
        for (int n = 1; n <= 4; n++) {
            shop.send(order("paid", n, "{\"order\":" + n + "}"));
            Thread.sleep(500);
        }
        Thread.sleep(25_000);
    }
}
