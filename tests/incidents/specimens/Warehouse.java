import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;
import java.util.logging.*;

/** A service that logs through java.util.logging, two lines to a record. */
public class Warehouse {
    static final Logger LOG = Logger.getLogger("warehouse");
    static final ReentrantLock STOCK = new ReentrantLock();
    static final Object PRICES = new Object();
    static final Phaser BOTH_HOLD_ONE = new Phaser(2);
    static final List<byte[]> CACHE = new ArrayList<>();

    static void reserve() {
        STOCK.lock();
        BOTH_HOLD_ONE.arriveAndAwaitAdvance();
        LOG.info("reserving");
        synchronized (PRICES) { STOCK.unlock(); }
    }

    static void reprice() {
        synchronized (PRICES) { BOTH_HOLD_ONE.arriveAndAwaitAdvance(); STOCK.lock(); }
    }

    static Void post() throws InterruptedException {
        for (int n = 0; ; n++) {
            synchronized (PRICES) { Thread.sleep(150); }
            LOG.info("posted order " + n);
        }
    }

    static void load() {
        try {
            CACHE.add(new byte[6_000_000]);
        } catch (OutOfMemoryError error) {
            LOG.log(Level.SEVERE, "could not load the catalogue", error);
        }
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(6);
        var timer = Executors.newSingleThreadScheduledExecutor();
        var loopback = InetAddress.getLoopbackAddress();
        LOG.info("starting");
        switch (arguments[0]) {
            case "reprice" -> {
                timer.scheduleAtFixedRate(() -> LOG.info("health: UP"), 0, 2, TimeUnit.SECONDS);
                pool.execute(Warehouse::reserve);
                pool.execute(Warehouse::reprice);
            }
            case "post" -> pool.invokeAll(Collections.<Callable<Void>>nCopies(6, Warehouse::post));
            case "load" -> timer.scheduleWithFixedDelay(Warehouse::load, 0, 700, TimeUnit.MILLISECONDS);
            case "connect" -> pool.submit(() -> new Socket(loopback, Integer.parseInt(arguments[1]))).get();
            case "listen" -> new ServerSocket(Integer.parseInt(arguments[1]), 50, loopback).accept();
            case "nightly" -> {
                timer.scheduleAtFixedRate(() -> LOG.info("stock counted"), 0, 1, TimeUnit.DAYS);
                new CountDownLatch(1).await();
            }
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }
}
