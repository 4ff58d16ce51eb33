import java.io.FileInputStream;
import java.io.InputStream;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import org.apache.rocketmq.common.MixAll;

/**
 * Prints what a release makes of config files, as rows of hexadecimal words.
 * The arguments are the config classes, joined by commas, and the files.
 */
public final class Settings {
    public static void main(String[] args) throws Exception {
        for (Object config : configs(args[0])) {
            for (Method method : config.getClass().getMethods()) {
                String name = method.getName();
                if (name.startsWith("set") && method.getParameterCount() == 1) {
                    String key = Character.toLowerCase(name.charAt(3)) + name.substring(4);
                    Class<?> type = method.getParameterTypes()[0];
                    // A file reaches an enumeration only through an overload that takes text.
                    row("setters", key, type.isEnum() ? "String" : type.getSimpleName());
                }
            }
            rows("defaults", MixAll.object2Properties(config));
        }
        for (int i = 1; i < args.length; i++) {
            Properties lines = new Properties();
            try (InputStream in = new FileInputStream(args[i])) {
                lines.load(in);
            } catch (IllegalArgumentException malformed) {
                row("malformed", args[i], "true");
                continue;
            }
            rows("lines " + args[i], lines);
            if (args[i].endsWith(".conf")) {
                for (Object config : configs(args[0])) {
                    MixAll.properties2Object(lines, config);
                    rows("values " + args[i], MixAll.object2Properties(config));
                }
            }
        }
    }

    private static List<Object> configs(String classes) throws Exception {
        List<Object> configs = new ArrayList<>();
        for (String name : classes.split(",")) {
            configs.add(Class.forName("org.apache.rocketmq." + name).getConstructor().newInstance());
        }
        return configs;
    }

    private static void rows(String table, Properties properties) {
        for (String key : properties.stringPropertyNames()) {
            row(table, key, properties.getProperty(key));
        }
    }

    private static void row(String... words) {
        StringBuilder line = new StringBuilder("row");
        for (String word : words) {
            line.append(',').append(HexFormat.of().formatHex(word.getBytes(StandardCharsets.UTF_8)));
        }
        System.out.println(line);
    }
}
