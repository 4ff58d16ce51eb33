import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.SerializeType;

/** Prints, in hexadecimal, requests that the Java client's own hook has signed. */
public final class Sign {
    public static void main(String[] args) {
        for (SerializeType codec : SerializeType.values()) {
            print(codec, null, null);
            print(codec, null, "héllo", "b", "topic", "a", "group", "i", "TAGS\u0001订单\u0002", "Z", "upper", "e", "");
            print(codec, "token", null, "topic", "t", "_UNIQUE_KEY_QUERY", "true", "Zone", "z");
            print(codec, "token", "\u0000", "\uE000", "private", "\uD83D\uDD11", "astral");
        }
    }

    private static void print(SerializeType codec, String token, String body, String... fields) {
        RemotingCommand request = RemotingCommand.createRequestCommand(310, null);
        request.setSerializeTypeCurrentRPC(codec);
        request.setExtFields(new java.util.HashMap<>());
        for (int i = 0; i < fields.length; i += 2) {
            request.addExtField(fields[i], fields[i + 1]);
        }
        if (body != null) {
            request.setBody(body.getBytes(StandardCharsets.UTF_8));
        }
        new AclClientRPCHook(new SessionCredentials("tester", "sécret-for-tests", token)).doBeforeRequest("", request);
        ByteBuffer frame = request.encode();
        System.out.println("frame " + HexFormat.of().formatHex(frame.array(), 0, frame.limit()));
    }
}
