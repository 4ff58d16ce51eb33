import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs mqadmin's own main method, without the seconds that a new JVM would take. */
final class Admin {
    /** mqadmin takes its name server from a property and prints to System.out, so one runs at a time. */
    synchronized void run(Talk.Request request, Talk.Reply reply) throws IllegalAccessException {
        forgetCommands();
        Signing.writeToolsFile(request);
        PrintStream out = System.out;
        PrintStream err = System.err;
        ByteArrayOutputStream printed = new Printed(request.max);
        PrintStream capture = new PrintStream(printed, true, StandardCharsets.UTF_8);
        System.setProperty(MixAll.NAMESRV_ADDR_PROPERTY, String.join(";", request.nameServers));
        System.setOut(capture);
        System.setErr(capture);
        try {
            MQAdminStartup.main(request.args.toArray(new String[0]));
        } finally {
            System.setOut(out);
            System.setErr(err);
        }
        reply.output = printed.toString(StandardCharsets.UTF_8);
        // Its exit status would be 0 either way.
        if (reply.output.contains("\n\tat ")) {
            reply.error = String.join("\n", reply.output.lines().filter(line -> !line.startsWith("\t")).toList());
        }
    }

    /** Output that interrupts its writer after some lines, or never for 0. That ends a command which would loop. */
    private static final class Printed extends ByteArrayOutputStream {
        private int lines;

        Printed(int lines) {
            this.lines = lines;
        }

        @Override
        public synchronized void write(byte[] bytes, int from, int length) {
            super.write(bytes, from, length);
            for (int i = from; i < from + length; i++) {
                if (bytes[i] == '\n' && --lines == 0) {
                    Thread.currentThread().interrupt();
                }
            }
        }
    }

    /** Some commands work only once, and main would find the used ones in its list, whose name varies. */
    private static void forgetCommands() throws IllegalAccessException {
        for (Field field : MQAdminStartup.class.getDeclaredFields()) {
            if (field.getType() == List.class) {
                field.setAccessible(true);
                ((List<?>) field.get(null)).clear();
            }
        }
    }
}
