import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.LongStream;

/** Exercises the JIT, the collector, the faults that the JVM handles, sockets and child processes. */
public class Work {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static boolean overflows() {
        try {
            return descend(0) < 0;
        } catch (StackOverflowError error) {
            return true;
        }
    }

    static String sendFile(Path path) throws Exception {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
        try (var listener = ServerSocketChannel.open().bind(address);
             var sender = SocketChannel.open(listener.getLocalAddress());
             var file = FileChannel.open(path)) {
            file.transferTo(0, file.size(), sender);
            sender.shutdownOutput();
            return new String(Channels.newInputStream(listener.accept()).readAllBytes());
        }
    }

    public static void main(String[] arguments) throws Exception {
        long digits = LongStream.range(0, 3_000_000).parallel().map(n -> Long.toString(n).length()).sum();
        System.gc();
        var child = new ProcessBuilder("echo", "-n", "child").start();
        Path path = Files.write(Path.of("reply"), child.getInputStream().readAllBytes());
        System.out.println(digits + " " + overflows() + " " + sendFile(path) + " " + child.waitFor());
    }
}
