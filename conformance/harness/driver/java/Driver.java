import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

/**
 * The conformance suite's driver of the Java client and mqadmin. The Go package driver starts it,
 * and describes what the two say to each other. One source compiles against 4.5.2, 4.9 and 5.x.
 */
public final class Driver {
    /** A producer or a consumer. */
    interface Client {
        void handle(Talk.Request request, Talk.Reply reply) throws Exception;

        void close() throws Exception;
    }

    private static final int WARM_UP_TRIES = 10;

    private final Map<String, Client> open = new ConcurrentHashMap<>();
    private final Admin admin = new Admin();
    private final OutputStream out;
    private boolean warm;

    private Driver(OutputStream out) {
        this.out = out;
    }

    public static void main(String[] args) throws IOException {
        String[] address = args[0].split(":");
        try (Socket socket = new Socket(address[0], Integer.parseInt(address[1]))) {
            socket.setTcpNoDelay(true);
            Driver driver = new Driver(socket.getOutputStream());
            BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            ExecutorService workers = Executors.newCachedThreadPool();
            System.out.println("driver ready");
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                Talk.Request request = JSON.parseObject(line, Talk.Request.class);
                workers.execute(() -> driver.answer(request));
            }
        } catch (IOException | RuntimeException e) {
            e.printStackTrace();
        }
        // The clients' threads would keep the JVM alive.
        System.exit(0);
    }

    /** Gives a client an instance of its own: clients that share one share its connections. */
    static void configure(ClientConfig client, Talk.Request request, Talk.Options options) {
        client.setNamesrvAddr(String.join(";", request.nameServers));
        client.setInstanceName(request.handle);
        client.setVipChannelEnabled(options.vip);
        Features.configure(client, options);
        // The default of 3 s is too short for a machine that runs many JVMs.
        Features.callIfPresent(client, "setMqClientApiTimeout", 15_000);
        if (options.routeMillis > 0) {
            client.setPollNameServerInterval(options.routeMillis);
        }
    }

    private void answer(Talk.Request request) {
        Talk.Reply reply = new Talk.Reply();
        reply.id = request.id;
        try {
            handle(request, reply);
        } catch (Exception | LinkageError e) {
            describe(e, reply);
        }
        byte[] line = JSON.toJSONBytes(reply, SerializerFeature.DisableCircularReferenceDetect);
        try {
            synchronized (out) {
                out.write(line);
            }
        } catch (IOException e) {
            // A lost connection ends the loop in main.
        }
    }

    /**
     * On a busy machine a JVM's first look-up of a route takes longer than the 3 s for which a
     * client waits on its own timer's look-up. So a client that nobody waits for makes the first.
     */
    private synchronized void warmUp(Talk.Request request) throws MQClientException {
        if (warm) {
            return;
        }
        DefaultMQProducer producer = new DefaultMQProducer("warm_up");
        producer.setNamesrvAddr(String.join(";", request.nameServers));
        producer.setInstanceName("warm_up");
        producer.start();
        for (int tries = 0; tries < WARM_UP_TRIES && !warm; tries++) {
            try {
                producer.fetchPublishMessageQueues(producer.getCreateTopicKey());
                warm = true;
            } catch (MQClientException e) {
                // A refusal went the whole way too. Anything else is one of those timeouts.
                warm = e.getCause() instanceof MQClientException refusal && refusal.getResponseCode() > 0;
            }
        }
        producer.shutdown();
    }

    private void handle(Talk.Request request, Talk.Reply reply) throws Exception {
        if (request.nameServers != null) {
            warmUp(request);
        }
        switch (request.op) {
            case "producer" -> open.put(request.handle, request.producer.check == null ? new Sender(request) : new Transactor(request));
            case "consumer" -> open.put(request.handle, new Receiver(request));
            case "admin" -> admin.run(request, reply);
            case "close" -> {
                Client client = open.remove(request.handle);
                if (client != null) {
                    client.close();
                }
            }
            default -> {
                Client client = open.get(request.handle);
                if (client == null) {
                    throw new IllegalStateException(request.handle + " is not open");
                }
                client.handle(request, reply);
            }
        }
    }

    private static void describe(Throwable thrown, Talk.Reply reply) {
        reply.error = thrown.toString();
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            if (cause != thrown) {
                reply.error += "\ncaused by " + cause;
            }
            if (cause instanceof MQBrokerException e) {
                reply.code = e.getResponseCode();
            } else if (cause instanceof MQClientException e && e.getResponseCode() > 0) {
                reply.code = e.getResponseCode();
            }
        }
    }
}
