import com.sun.net.httpserver.HttpServer;
import java.io.RandomAccessFile;
import java.net.*;
import java.net.http.*;
import java.util.concurrent.Executors;

/** One JVM for each way of depending on another process. It prints "ready" just before it does. */
public class Orders {
    static void serve(int port, URL upstream) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 50);
        server.setExecutor(Executors.newFixedThreadPool(3));
        server.createContext("/", exchange -> {
            try (exchange; var body = upstream.openStream()) {
                body.readAllBytes();
                exchange.sendResponseHeaders(200, -1);
            }
        });
        server.start();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        switch (arguments[0]) {
            case "serve" -> serve(Integer.parseInt(arguments[1]), URI.create(arguments[2]).toURL());
            case "call" -> HttpClient.newHttpClient()
                .send(HttpRequest.newBuilder(URI.create(arguments[1])).build(), HttpResponse.BodyHandlers.ofString());
            case "lock" -> new RandomAccessFile(arguments[1], "rw").getChannel().lock();
            case "run" -> new ProcessBuilder("seq", "999999").start().waitFor();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }
}
