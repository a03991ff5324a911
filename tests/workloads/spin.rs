// Burns time in a → b → c, in the first thread and in another.
use std::time::{Duration, Instant};

#[inline(never)]
fn c() -> u64 {
    let (start, mut sum) = (Instant::now(), 1u64);
    while start.elapsed() < Duration::from_millis(100) {
        for _ in 0..100_000 {
            sum = sum.wrapping_mul(6364136223846793005) ^ (sum >> 7);
        }
    }
    sum
}

#[inline(never)]
fn b(call: &dyn Fn() -> u64) -> u64 {
    call() ^ 1
}

#[inline(never)]
fn a() -> u64 {
    b(&c) ^ 2
}

fn main() {
    let other = std::thread::spawn(a);
    println!("{}", a() ^ other.join().unwrap());
}
