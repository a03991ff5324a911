# Stops the attached process now and then, and prints each thread's id and its frames' addresses.
set backtrace past-main on
set backtrace past-entry on
set backtrace limit 500
handle all nostop noprint pass
handle SIGSTOP stop print nopass
python
import subprocess
for turn in range(12):
    timer = subprocess.Popen(f"sleep 0.0{turn % 7 + 2}; kill -STOP {gdb.selected_inferior().pid}", shell=True)
    gdb.execute("continue")
    timer.wait()
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        frame, addresses = gdb.newest_frame(), []
        try:
            while frame:
                if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                    addresses.append(frame.pc())
                frame = frame.older()
        except gdb.error:
            pass
        print("backtrace", thread.ptid[1], *addresses)
end
