import java.net.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import java.lang.management.ManagementFactory;

/** One JVM for each way of waiting. It prints "ready" once the wait has begun. */
public class Billing {
    static final Phaser bothHoldOne = new Phaser(2);

    static void transferSynchronized(Object from, Object to) {
        synchronized (from) {
            bothHoldOne.arriveAndAwaitAdvance();
            synchronized (to) {}
        }
    }

    static void transferLocked(Lock from, Lock to) {
        from.lock();
        bothHoldOne.arriveAndAwaitAdvance();
        to.lock();
    }

    static void deadlock(Runnable one, Runnable other) throws Exception {
        Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> {}, 0, 1, TimeUnit.SECONDS);
        Thread first = new Thread(one, "transfer-1");
        first.start();
        new Thread(other, "transfer-2").start();
        while (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) Thread.sleep(20);
        System.out.println("ready");
        first.join();
    }

    public static void main(String[] arguments) throws Exception {
        Lock a = new ReentrantLock(), b = new ReentrantLock();
        switch (arguments[0]) {
            case "monitors" -> deadlock(() -> transferSynchronized(a, b), () -> transferSynchronized(b, a));
            case "locks" -> deadlock(() -> transferLocked(a, b), () -> transferLocked(b, a));
            case "fetch" -> {
                Socket socket = new Socket("127.0.0.1", Integer.parseInt(arguments[1]));
                socket.getOutputStream().write("GET / HTTP/1.1\r\n\r\n".getBytes());
                System.out.println("ready");
                socket.getInputStream().read();
            }
            case "pool" -> {
                ExecutorService pool = Executors.newFixedThreadPool(4);
                for (int i = 0; i < 4; i++) pool.submit(() -> {}).get();
                ServerSocket listener =
                    new ServerSocket(Integer.parseInt(arguments[1]), 50, InetAddress.getLoopbackAddress());
                System.out.println("ready");
                while (true) pool.submit(listener.accept()::isClosed);
            }
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }
}
