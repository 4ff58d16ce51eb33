package example;

import java.net.NetworkInterface;
import java.net.SocketException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Lists the network interfaces and then asks about each, as RocketMQ does, but slowly. */
public final class Interfaces {
    /** It creates the file of the first argument once it has the list, and waits for that of the second. */
    public static void main(String[] args) throws Exception {
        List<NetworkInterface> listed = NetworkInterface.networkInterfaces().toList();
        Files.createFile(Path.of(args[0]));
        while (!Files.exists(Path.of(args[1]))) {
            Thread.sleep(50);
        }
        Thread.sleep(2000); // time for a removal that does not wait for this JVM
        for (NetworkInterface each : listed) {
            try {
                each.isUp();
            } catch (SocketException e) {
                System.out.println(each.getName() + " has vanished");
                return;
            }
        }
        System.out.println("all are there");
    }
}
