import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.function.IntUnaryOperator;
import javax.tools.ToolProvider;

// Java whose stacks are known: `Known WORK MILLISECONDS [ARGUMENT]`. It says "ready", works for that
// much CPU time, and says how many rounds it did. Before and after, it waits for a byte of input.
public class Known {
    static long sink;
    static Object kept;
    static String argument;

    static long spin(long rounds) {
        long value = sink;
        while (rounds-- > 0 || value == 42) value = (value ^ value >>> 7) * 31 + 1; // spins here
        return value;
    }

    // ---- split: 60%, 30% and 10%

    static void sixty() { sink += spin(60_000); }
    static void thirty() { sink += spin(30_000); }
    static void ten() { sink += spin(10_000); }

    static void split() {
        sixty(); // calls sixty
        thirty();
        ten();
    }

    // ---- calls: mostly prologues, epilogues and stubs. Only viaX() ever calls a method of X.

    interface Shape { int area(int n); }
    static class Square implements Shape { public int area(int n) { return n * n; } }
    static class Circle implements Shape { public int area(int n) { return 3 * n * n; } }
    static class Line implements Shape { public synchronized int area(int n) { return 0; } }
    static class Copy implements Shape {
        final byte[] bytes = new byte[300];
        public int area(int n) { return ((byte[]) (kept = bytes.clone())).length; }
    }
    static class Fault implements Shape {
        public int area(int n) {
            if (n % 256 == 0) throw new IllegalStateException();
            return n;
        }
    }
    static final Shape square = new Square(), circle = new Circle(), line = new Line();
    static final Shape copy = new Copy(), fault = new Fault();

    static int measure(Shape shape, int n) { return shape.area(n); }
    static int viaSquare(int n) { return measure(square, n); }
    static int viaCircle(int n) { return measure(circle, n); }
    static int viaLine(int n) { return measure(line, n); }
    static int viaCopy(int n) { return measure(copy, n); }
    static int viaFault(int n) {
        try {
            return measure(fault, n);
        } catch (IllegalStateException expected) {
            return 0;
        }
    }

    static void calls() {
        IntUnaryOperator lambda = n -> viaSquare(n) + viaCircle(n);
        for (int n = 0; n < 1000; n++)
            sink += lambda.applyAsInt(n) + viaLine(n) + viaCopy(n) + viaFault(n);
    }

    // ---- jni: half in C, and half in Java that C has called. The argument is the library.

    static native void inC();
    static void calledBack() { sink += spin(100_000); }

    // ---- churn: classes that differ only in name are loaded, compiled and unloaded in turn

    public static class PluginA implements Runnable {
        long step(long value) { return (value ^ value >>> 7) * 31 + 1; }
        public void run() {
            long value = 1;
            for (int round = 0; round < 5000; round++)
                for (int i = 0; i < 10_000; i++) value = step(value);
            if (value == 42) throw new Error();
        }
    }

    static class Loader extends ClassLoader {
        Runnable plugin(String name) throws Exception {
            try (InputStream file = Known.class.getResourceAsStream("Known$PluginA.class")) {
                String text = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1);
                byte[] bytes = text.replace("PluginA", name).getBytes(StandardCharsets.ISO_8859_1);
                Class<?> made = defineClass(null, bytes, 0, bytes.length);
                return (Runnable) made.getConstructor().newInstance();
            }
        }
    }

    static void viaPluginB() throws Exception { new Loader().plugin("PluginB").run(); }
    static void viaPluginC() throws Exception { new Loader().plugin("PluginC").run(); }

    static void churn() throws Exception {
        viaPluginB();
        System.gc();
        viaPluginC();
        System.gc();
    }

    // ---- Others

    static void recurse(int depth) {
        if (depth > 1) recurse(depth - 1);
        else sink += spin(1_000_000);
    }

    static void nap() throws Exception { Thread.sleep(20); }

    // Real software: javac, on the file that the argument names.
    static void javac() throws Exception {
        OutputStream said = new ByteArrayOutputStream();
        String classes = Files.createDirectories(java.nio.file.Path.of("classes")).toString();
        if (ToolProvider.getSystemJavaCompiler().run(null, said, said, "-d", classes, argument) != 0)
            throw new Error(said.toString());
    }

    static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    static long cpuTime, readAt;

    static long cpuTime() {
        if (System.nanoTime() - readAt > 10_000_000) {
            cpuTime = threads.getCurrentThreadCpuTime();
            readAt = System.nanoTime();
        }
        return cpuTime;
    }

    public static void main(String[] words) throws Exception {
        argument = words.length > 2 ? words[2] : null;
        if (words[0].equals("jni")) System.load(argument);
        System.out.println("ready");
        System.in.read();
        long rounds = 0, end = cpuTime() + Long.parseLong(words[1]) * 1_000_000;
        for (; cpuTime() < end; rounds++)
            switch (words[0]) {
                case "split": split(); break;
                case "calls": calls(); break;
                case "jni": inC(); break;
                case "churn": churn(); break;
                case "deep": recurse(1000); break;
                case "nap": nap(); break;
                case "javac": javac(); break;
                default: throw new Error(words[0]);
            }
        System.out.print("rounds ");
        System.out.println(rounds);
        System.in.read();
    }
}
