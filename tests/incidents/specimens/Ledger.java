import java.lang.management.ManagementFactory;
import java.util.concurrent.CountDownLatch;

/** The main thread and an auditor take two monitors in opposite orders. */
public class Ledger {
    static final Object journal = new Object(), balances = new Object();
    static final CountDownLatch bothHoldOne = new CountDownLatch(2);

    static void reconcile(Object first, Object second) {
        synchronized (first) {
            bothHoldOne.countDown();
            while (bothHoldOne.getCount() > 0) Thread.onSpinWait();
            synchronized (second) {
                System.out.println("reconciled");
            }
        }
    }

    static void report() {
        try {
            while (ManagementFactory.getThreadMXBean().findMonitorDeadlockedThreads() == null) Thread.sleep(50);
            System.out.println("ready");
            while (true) {
                System.out.println("metrics free=" + Runtime.getRuntime().freeMemory());
                Thread.sleep(250);
            }
        } catch (InterruptedException ended) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] arguments) {
        new Thread(Ledger::report, "metrics").start();
        new Thread(() -> reconcile(balances, journal), "auditor").start();
        reconcile(journal, balances);
    }
}
