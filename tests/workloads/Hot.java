// Spends its time in outer -> middle -> inner, for roughly the given number of milliseconds.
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
        for (int rounds = 40 * Integer.parseInt(arguments[0]); rounds > 0; rounds--)
            sink += outer(20000);
    }
}
