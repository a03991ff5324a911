// Spends its time in outer -> middle -> inner, for the given number of milliseconds.
public class Hot {
    static int sink;

    static int inner(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum = sum * 31 + (i ^ sum >> 3);
        return sum;
    }
    static int middle(int n) { return inner(n) + 1; }
    static int outer(int n) { return middle(n) + 1; }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end) sink += outer(20000);
    }
}
