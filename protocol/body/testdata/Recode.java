import java.lang.reflect.Array;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.rocketmq.remoting.protocol.RemotingSerializable;

/**
 * Replaces files with what a release writes after reading them. The arguments come in
 * threes: a file, the simple name of its class, and 0, 1 or 2 for compact, pretty or
 * standard. A file whose class the release lacks is deleted.
 */
public class Recode {
    static final String[] PACKAGES = {
        "remoting.protocol.body", "remoting.protocol.route", "remoting.protocol.heartbeat", "remoting.protocol.admin",
        "common.protocol.body", "common.protocol.route", "common.protocol.heartbeat", "common.admin", "broker.offset",
    };

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < args.length; i += 3) {
            Path file = Path.of(args[i]);
            Class<?> type = find(args[i + 1]);
            if (type == null) {
                Files.delete(file);
                continue;
            }
            Object read = RemotingSerializable.decode(Files.readAllBytes(file), type);
            Files.write(file, switch (args[i + 2]) {
                case "0" -> RemotingSerializable.encode(read);
                case "1" -> RemotingSerializable.toJson(read, true).getBytes(StandardCharsets.UTF_8);
                default -> standard(read);
            });
        }
        System.exit(0);
    }

    static Class<?> find(String name) {
        for (String folder : PACKAGES) {
            try {
                return Class.forName("org.apache.rocketmq." + folder + "." + name);
            } catch (ClassNotFoundException elsewhere) {
                // The releases keep a class in different packages.
            }
        }
        return null;
    }

    /** Uses the features that the release's name server gives to a route. */
    static byte[] standard(Object value) throws Exception {
        Class<?> feature;
        String[] names = {"BrowserCompatible", "MapSortField"};
        try {
            feature = Class.forName("com.alibaba.fastjson2.JSONWriter$Feature");
        } catch (ClassNotFoundException old) {
            feature = Class.forName("com.alibaba.fastjson.serializer.SerializerFeature");
            names = new String[] {"BrowserCompatible", "MapSortField", "QuoteFieldNames", "SkipTransientField"};
        }
        Object features = Array.newInstance(feature, names.length);
        for (int i = 0; i < names.length; i++) {
            Array.set(features, i, feature.getField(names[i]).get(null));
        }
        return (byte[]) value.getClass().getMethod("encode", features.getClass()).invoke(value, features);
    }
}
