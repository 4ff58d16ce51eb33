import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.rocketmq.client.apis.*;
import org.apache.rocketmq.client.apis.consumer.*;
import org.apache.rocketmq.client.apis.message.*;
import org.apache.rocketmq.client.apis.producer.*;
import org.apache.rocketmq.shaded.com.google.gson.Gson;

/** Runs rocketmq-client-java for the tests. sdk.go describes the requests. */
public final class Driver {
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
    private static final Pattern CODE = Pattern.compile("response-code=(\\d+)");
    private static final Map<String, Client> CLIENTS = new ConcurrentHashMap<>();

    static final class Request {
        long id;
        String op, handle, endpoint, topic, mode, outcome, key, accessKey, secretKey;
        boolean tls;
        int max, invisibleSeconds;
        Options producer, consumer;
        List<Sent> messages;
    }

    static final class Options {
        String group, style, tags, sql, check;
        int failures, awaitSeconds, holdSeconds;
    }

    static final class Sent {
        String topic, tag, body, group;
        String[] keys = {};
        Map<String, String> properties = Map.of();
        long deliverAt;
    }

    public static void main(String[] args) throws Exception {
        String[] address = args[0].split(":");
        Socket socket = new Socket(address[0], Integer.parseInt(address[1]));
        System.out.println("driver ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
        OutputStream out = socket.getOutputStream();
        Gson gson = new Gson();
        for (String line; (line = in.readLine()) != null; ) {
            Request request = gson.fromJson(line, Request.class);
            new Thread(() -> {
                byte[] reply = (gson.toJson(answer(request)) + "\n").getBytes(UTF_8);
                synchronized (out) {
                    try {
                        out.write(reply);
                    } catch (java.io.IOException e) {
                        Runtime.getRuntime().halt(0);
                    }
                }
            }).start();
        }
        Runtime.getRuntime().halt(0);
    }

    private static Map<String, Object> answer(Request request) {
        Map<String, Object> reply = new HashMap<>(Map.of("id", request.id));
        try {
            reply.putAll(CLIENTS.computeIfAbsent(request.handle, handle -> new Client()).perform(request));
        } catch (Throwable thrown) {
            StringBuilder text = new StringBuilder();
            for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
                text.append(cause).append("; ");
            }
            reply.put("error", text.toString());
            Matcher code = CODE.matcher(text);
            if (code.find()) {
                reply.put("code", Integer.parseInt(code.group(1)));
            }
        }
        return reply;
    }

    /** A producer or a consumer. */
    static final class Client {
        private final BlockingQueue<Object> seen = new LinkedBlockingQueue<>();
        private final Map<String, Integer> deliveries = new ConcurrentHashMap<>();
        private final Map<String, MessageView> views = new ConcurrentHashMap<>();
        private final Map<String, Transaction> transactions = new ConcurrentHashMap<>();
        private volatile AutoCloseable sdk;

        Map<String, Object> perform(Request r) throws Exception {
            Duration invisible = Duration.ofSeconds(r.invisibleSeconds);
            List<Object> messages = new ArrayList<>();
            switch (r.op) {
                case "producer" -> sdk = producer(r);
                case "consumer" -> sdk = consumer(r);
                case "close" -> sdk.close();
                case "take" -> seen.drainTo(messages);
                case "send" -> {
                    Message message = build(r.messages.get(0));
                    return receipt("async".equals(r.mode) ? ((Producer) sdk).sendAsync(message).get() : ((Producer) sdk).send(message));
                }
                case "begin" -> {
                    Transaction transaction = ((Producer) sdk).beginTransaction();
                    SendReceipt receipt = ((Producer) sdk).send(build(r.messages.get(0)), transaction);
                    transactions.put(receipt.getMessageId().toString(), transaction);
                    return receipt(receipt);
                }
                case "end" -> {
                    if (r.outcome.equals("commit")) {
                        transactions.get(r.key).commit();
                    } else {
                        transactions.get(r.key).rollback();
                    }
                }
                case "recall" -> {
                    return Map.of("receipt", Map.of("id", ((Producer) sdk).recallMessage(r.topic, r.key).getMessageId().toString()));
                }
                case "receive" -> {
                    for (MessageView view : ((SimpleConsumer) sdk).receive(r.max, invisible)) {
                        views.put(view.getMessageId().toString(), view);
                        messages.add(describe(view));
                    }
                }
                case "ack" -> ((SimpleConsumer) sdk).ack(views.get(r.key));
                case "change" -> ((SimpleConsumer) sdk).changeInvisibleDuration(views.get(r.key), invisible);
                default -> throw new IllegalArgumentException("no operation " + r.op);
            }
            return Map.of("messages", messages);
        }

        private Producer producer(Request r) throws ClientException {
            ProducerBuilder builder = PROVIDER.newProducerBuilder().setClientConfiguration(configuration(r)).setTopics(r.topic);
            if (r.producer.check != null) {
                builder.setTransactionChecker(view -> {
                    seen.add(describe(view));
                    return TransactionResolution.valueOf(r.producer.check.toUpperCase(java.util.Locale.ROOT));
                });
            }
            return builder.build();
        }

        private AutoCloseable consumer(Request r) throws ClientException {
            Options o = r.consumer;
            Map<String, FilterExpression> subscription = Map.of(r.topic,
                o.sql != null ? new FilterExpression(o.sql, FilterExpressionType.SQL92) : new FilterExpression(o.tags != null ? o.tags : "*"));
            if ("simple".equals(o.style)) {
                return PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(configuration(r)).setConsumerGroup(o.group)
                    .setSubscriptionExpressions(subscription).setAwaitDuration(Duration.ofSeconds(o.awaitSeconds)).build();
            }
            return PROVIDER.newPushConsumerBuilder().setClientConfiguration(configuration(r)).setConsumerGroup(o.group)
                .setSubscriptionExpressions(subscription).setMessageListener(view -> consume(view, o)).build();
        }

        private ConsumeResult consume(MessageView view, Options o) {
            seen.add(describe(view));
            if (!view.getTag().orElse("").equals("poison")) {
                return ConsumeResult.SUCCESS;
            }
            long end = System.nanoTime() + Duration.ofSeconds(o.holdSeconds).toNanos();
            while (System.nanoTime() < end) {
                LockSupport.parkNanos(end - System.nanoTime());
            }
            int delivery = deliveries.merge(view.getMessageId().toString(), 1, Integer::sum);
            return delivery <= o.failures ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
        }
    }

    private static ClientConfiguration configuration(Request r) {
        ClientConfigurationBuilder builder = ClientConfiguration.newBuilder().setEndpoints(r.endpoint).enableSsl(r.tls)
            .setRequestTimeout(Duration.ofSeconds(30));
        if (r.accessKey != null) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(r.accessKey, r.secretKey));
        }
        return builder.build();
    }

    private static Message build(Sent sent) {
        MessageBuilder builder = PROVIDER.newMessageBuilder().setTopic(sent.topic).setKeys(sent.keys).setBody(Base64.getDecoder().decode(sent.body));
        sent.properties.forEach(builder::addProperty);
        if (sent.tag != null) {
            builder.setTag(sent.tag);
        }
        if (sent.group != null) {
            builder.setMessageGroup(sent.group);
        }
        if (sent.deliverAt != 0) {
            builder.setDeliveryTimestamp(sent.deliverAt * 1000);
        }
        return builder.build();
    }

    private static Map<String, Object> receipt(SendReceipt receipt) {
        return Map.of("receipt", Map.of("id", receipt.getMessageId().toString(), "recallHandle", receipt.getRecallHandle()));
    }

    private static Map<String, Object> describe(MessageView view) {
        ByteBuffer buffer = view.getBody();
        byte[] body = new byte[buffer.remaining()];
        buffer.get(body);
        Map<String, Object> message = Map.of("topic", view.getTopic(), "tag", view.getTag().orElse(""), "keys", List.copyOf(view.getKeys()),
            "properties", view.getProperties(), "body", Base64.getEncoder().encodeToString(body),
            "group", view.getMessageGroup().orElse(""), "deliverAt", view.getDeliveryTimestamp().orElse(0L) / 1000);
        return Map.of("message", message, "receipt", Map.of("id", view.getMessageId().toString()),
            "retries", view.getDeliveryAttempt() - 1, "deliveredAt", System.currentTimeMillis() * 1000);
    }
}
