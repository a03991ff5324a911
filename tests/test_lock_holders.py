"""Who held a program's locks, and which frames are the locking code."""

import json
import re
import shutil

import pytest

from support.kernel import MS
from support.marks import needs_root

pytestmark = [pytest.mark.sampled]

PROGRAM = ("known_causes.c", "-O1", "-g", "-pthread")
CPP = """
    #include <condition_variable>
    #include <future>
    #include <mutex>
    #include <thread>
    std::mutex mutex;
    std::condition_variable changed;
    bool ready;
    void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(250)); }
    void request() { std::lock_guard<std::mutex> guard(mutex); ready = true; changed.notify_all(); }
    void collect(std::future<int> result) { result.get(); }
    void await() { std::unique_lock lock(mutex); changed.wait(lock, [] { return ready; }); }
    int main() {
        std::promise<int> promise;
        std::thread collector(collect, promise.get_future()), waiter(await);
        nap();
        mutex.lock();
        std::thread requester(request);
        nap();
        mutex.unlock();
        promise.set_value(1);
        collector.join(), waiter.join(), requester.join();
    }
"""
RUST = """
    use std::sync::Mutex;
    use std::{thread, time::Duration};
    static COUNT: Mutex<u64> = Mutex::new(0);
    fn request() { *COUNT.lock().unwrap() += 1; }
    fn culprit() -> thread::JoinHandle<()> {
        let _guard = COUNT.lock().unwrap();
        let other = thread::spawn(request);
        thread::sleep(Duration::from_millis(300));
        other
    }
    fn main() { culprit().join().unwrap(); }
"""
GO = """
    package main
    import "time"
    func main() { time.Sleep(200 * time.Millisecond) }
"""


def contention(stethos, *words):
    return json.loads(stethos("lock", "contention", "--user", "--json", *words).stdout)


def the_mutex(result):
    address = re.search(r"mutex (\S+)", result.stderr)[1]
    (lock,) = [lock for lock in json.loads(result.stdout)["locks"] if lock["address"] == address]
    return lock


def longest(holder, state):
    return next(place for place in holder["meanwhile"]["places"] if place["state"] == state)


@needs_root
def test_each_holder_of_a_queue_gets_its_part(stethos, build):
    result = stethos("lock", "contention", "--user", "--json", build(*PROGRAM), "queue")
    lock = the_mutex(result)
    holders = {holder["waker"]["stack"][1]: holder for holder in lock["holders"]}
    assert set(holders) == {"sleeper", "worker"}
    assert [holder["wakeups"] for holder in lock["holders"]] == [1, 1]

    # It woke one thread, but kept two waiting.
    sleep = longest(holders["sleeper"], "sleeping")
    assert sleep["stack"][1:] == ["doze", "sleeper", "main"] and sleep["time_ns"] >= 2 * 149 * MS
    assert sleep["waker"]["kind"] == "timer"
    assert holders["worker"]["meanwhile"]["running_ns"] >= 58 * MS
    assert longest(holders["worker"], "running")["stack"] == ["crunch", "worker"]

    for holder in lock["holders"]:
        times = [time for key, time in holder["meanwhile"].items() if key.endswith("_ns")]
        assert sum(times) == holder["wait_ns"]
    rows = [row for row in json.loads(result.stdout)["rows"] if row["address"] == lock["address"]]
    assert lock["total_wait_ns"] == sum(row["total_wait_ns"] for row in rows)
    waited = sum(map(int, re.findall(r"waited (\d+)", result.stderr)))
    assert 0.8 * waited < lock["total_wait_ns"] <= waited


@needs_root
def test_a_wait_that_times_out_blames_no_thread(stethos, build):
    result = stethos("lock", "contention", "--user", "--json", build(*PROGRAM), "timeout")
    (holder,) = the_mutex(result)["holders"]
    assert holder["waker"]["kind"] == "timer" and "meanwhile" not in holder


@needs_root
def test_holders_are_kept_in_a_recording(stethos, build):
    stethos("lock", "record", "--user", build(*PROGRAM), "queue")
    text = stethos("lock", "contention", "-S", "mutex_lock").stdout
    assert re.search(r"released by known_causes \d+ in pthread_mutex_unlock\w* < sleeper", text)
    assert re.search(r"in \w+ < doze < sleeper < main", text) and "join" not in text
    for words in ["--no-holders"], ["-t"], ["-x,"]:
        assert "Holders" not in stethos("lock", "contention", *words).stdout

    stethos("lock", "record", "--user", "--no-holders", build(*PROGRAM), "queue")
    result = stethos("lock", "contention")
    assert "worker" in result.stdout and "holders are not known" in result.stderr


def test_only_a_programs_locks_have_holders_to_leave_out(stethos):
    for subcommand in "record", "contention":
        assert (
            "needs --user"
            in stethos("lock", subcommand, "--no-holders", "true", status=None).stderr
        )


@needs_root
@pytest.mark.parametrize("level", ["-O0", pytest.param("-O2", marks=pytest.mark.thorough)])
def test_callers_skip_the_locking_code_of_cpp(stethos, build, level):
    program = build(CPP, level, "-g", "-pthread", "-fno-optimize-sibling-calls", language="c++")
    waits = {(row["caller"], row["type"]) for row in contention(stethos, program)["rows"]}
    assert {
        ("request", "pthread_mutex_lock"),
        ("collect", "std::future<int>::get"),
    } <= waits
    assert any(caller == "await" for caller, _ in waits)


@needs_root
def test_callers_skip_the_locking_code_of_rust(stethos, run, tmp_path):
    (tmp_path / "app.rs").write_text(RUST)
    run(shutil.which("rustc", path="/usr/bin") or "rustc", "-g", "app.rs", timeout=300)
    result = contention(stethos, "-S", "Mutex", "./app")
    (row,) = result["rows"]
    assert row["caller"] == "app::request" and row["type"].endswith("Mutex<T>::lock")
    holder = result["locks"][0]["holders"][0]
    assert holder["waker"]["stack"][1] == longest(holder, "sleeping")["stack"][1] == "app::culprit"


@needs_root
@pytest.mark.thorough
def test_callers_skip_the_locking_code_of_go(stethos, run, tmp_path):
    (tmp_path / "app.go").write_text(GO)
    run("go", "build", "app.go", timeout=300)
    waits = {(row["type"], row["caller"]) for row in contention(stethos, "./app")["rows"]}
    assert ("runtime.mPark", "runtime.stopm") in waits
    assert not [caller for _, caller in waits if re.search("futex|note|lock2", caller)]
