import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyRemotingClient;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** The client of record.sh's DLedger groups. It answers each line of its input with one line. */
public class Members {
    static final NettyRemotingClient remoting = new NettyRemotingClient(new NettyClientConfig());
    static final DefaultMQProducer producer = new DefaultMQProducer("checkout");
    static int orders;

    public static void main(String[] args) throws Exception {
        remoting.start();
        producer.setPollNameServerInterval(2000);
        producer.setRetryTimesWhenSendFailed(0);
        producer.setSendMsgTimeout(10000);
        producer.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("= " + run(line.split(" ")));
            } catch (Exception e) {
                System.out.println("= failed: " + e.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    static String run(String[] words) throws Exception {
        switch (words[0]) {
        case "send":
            return producer.send(order()).getSendStatus().name();
        case "batch":
            List<Message> batch = new ArrayList<>(List.of(order(), order(), order()));
            return producer.send(batch).getSendStatus().name();
        case "leader": // leader MEMBER
            Matcher leader = Pattern.compile("\"leaderId\":\"n(\\d)\"").matcher(call(words[1], 50000, ""));
            return leader.find() ? leader.group(1) : "none";
        default: // transfer LEADER SUCCESSOR TERM
            return call(words[1], 51005, ",\"transferId\":\"n%s\",\"transfereeId\":\"n%s\",\"term\":%s".formatted(words[1], words[2], words[3]));
        }
    }

    static Message order() {
        orders++;
        return new Message("orders", "paid", "order-" + orders, ("order " + orders + ", password=hunter2").getBytes());
    }

    static String call(String member, int code, String more) throws Exception {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        request.setBody("{\"group\":\"broker-a\",\"remoteId\":\"n%s\"%s}".formatted(member, more).getBytes());
        return new String(remoting.invokeSync("127.0.0.1:" + (40911 + Integer.parseInt(member)), request, 10000).getBody());
    }
}
