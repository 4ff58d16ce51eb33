import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.netty.TlsSystemConfig;

/** Makes each attempt that tls_test.go lists, and prints how far its producer got. */
public final class Attempts {
    private static final long DEADLINE = System.currentTimeMillis() + 150_000;
    private static final int TIMEOUT_MILLIS = 3000;
    private static final String TOPIC = "greetings";

    record Attempt(String name, String nameServer, String client, String cert, String key, String user, String secret, String want) {
        boolean hangsUp() {
            return want.startsWith("no-");
        }
    }

    public static void main(String[] args) throws Exception {
        System.out.println("attempts");
        TlsSystemConfig.tlsConfigFile = args[0] + ".absent";
        TlsSystemConfig.tlsClientTrustCertPath = args[1];
        List<Thread> waiting = new ArrayList<>();
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            String[] words = line.split("\t");
            Attempt attempt = new Attempt(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
            DefaultMQProducer producer = start(attempt);
            Thread thread = new Thread(() -> report(attempt, producer));
            thread.start();
            if (attempt.hangsUp()) {
                waiting.add(thread); // each may take its whole timeout
            } else {
                thread.join();
            }
        }
        for (Thread thread : waiting) {
            thread.join();
        }
        Runtime.getRuntime().halt(0);
    }

    /** The TLS settings are global, and read as a producer starts. */
    private static DefaultMQProducer start(Attempt attempt) throws Exception {
        TlsSystemConfig.tlsTestModeEnable = attempt.cert.isEmpty();
        TlsSystemConfig.tlsClientAuthServer = !attempt.cert.isEmpty();
        TlsSystemConfig.tlsClientCertPath = attempt.cert;
        TlsSystemConfig.tlsClientKeyPath = attempt.key;
        DefaultMQProducer producer = new DefaultMQProducer("attempts",
            attempt.secret.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(attempt.user, attempt.secret)));
        producer.setNamesrvAddr(attempt.nameServer);
        producer.setInstanceName(attempt.name);
        producer.setUseTLS(!attempt.client.equals("plain"));
        producer.setMqClientApiTimeout(TIMEOUT_MILLIS);
        producer.setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.start();
        return producer;
    }

    private static void report(Attempt attempt, DefaultMQProducer producer) {
        String outcome = outcome(producer);
        while (outcome.startsWith("no-") && !outcome.startsWith(attempt.want) && System.currentTimeMillis() < DEADLINE) {
            LockSupport.parkNanos(200_000_000);
            outcome = outcome(producer);
        }
        System.out.println(attempt.name + "\t" + outcome.replace('\n', ' '));
    }

    private static String outcome(DefaultMQProducer producer) {
        String stage = "no-route";
        try {
            String broker = producer.fetchPublishMessageQueues(producer.getCreateTopicKey()).get(0).getBrokerName();
            stage = "no-send";
            SendStatus status = producer.send(new Message(TOPIC, new byte[1]), new MessageQueue(TOPIC, broker, 0)).getSendStatus();
            return status == SendStatus.SEND_OK ? "sent" : status.toString();
        } catch (MQBrokerException e) {
            return "denied\t" + e;
        } catch (Exception e) {
            return stage + "\t" + e + ", caused by " + e.getCause();
        }
    }
}
