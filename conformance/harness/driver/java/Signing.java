import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.remoting.RPCHook;

/** Has a client sign its requests. */
final class Signing {
    private Signing() {}

    /** Returns null for a request without credentials. */
    static RPCHook hook(Talk.Request request) {
        return request.accessKey == null ? null : new AclClientRPCHook(new SessionCredentials(request.accessKey, request.secretKey));
    }

    /** Puts the credentials, if any, where mqadmin reads them for each command. */
    static void writeToolsFile(Talk.Request request) {
        Path file = Path.of(System.getenv("ROCKETMQ_HOME"), "conf", "tools.yml");
        try {
            if (request.accessKey == null) {
                Files.deleteIfExists(file);
            } else {
                Files.writeString(file, "accessKey: " + request.accessKey + "\nsecretKey: " + request.secretKey + "\n");
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
