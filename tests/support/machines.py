"""Made-up sysfs trees, for CPUs that are not here. Both stethos and perf follow SYSFS_PATH."""

INTEL_FORMATS = {
    "format/event": "config:0-7",
    "format/umask": "config:8-15",
    "format/edge": "config:18",
    "format/inv": "config:23",
    "format/cmask": "config:24-31",
    "format/ldlat": "config1:0-15",
    "format/offcore_rsp": "config1:0-63",
    "events/cpu-cycles": "event=0x3c",
    "events/instructions": "event=0xc0",
    "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
}
SLOTS = {
    "events/slots": "event=0x00,umask=0x4",
    "events/topdown-retiring": "event=0x00,umask=0x80",
    "events/topdown-bad-spec": "event=0x00,umask=0x81",
    "events/topdown-fe-bound": "event=0x00,umask=0x82",
    "events/topdown-be-bound": "event=0x00,umask=0x83",
}
ATOM_TOPDOWN = {
    "events/topdown-retiring": "event=0xc2",
    "events/topdown-bad-spec": "event=0x73",
    "events/topdown-fe-bound": "event=0x71",
    "events/topdown-be-bound": "event=0x74",
}
MEMORY_CONTROLLER = {
    "cpumask": "0",
    "format/event": "config:0-7",
    "format/umask": "config:8-15",
    "events/cas_count_read": "event=0x04,umask=0x03",
    "events/cas_count_read.scale": "6.103515625e-5",
    "events/cas_count_read.unit": "MiB",
}

# The types are ones that no kernel hands out, apart from 4, which is always a core's.
INTEL = {
    "cpu": {"type": 4, **INTEL_FORMATS, **SLOTS},
    "uncore_imc_0": {"type": 910, **MEMORY_CONTROLLER},
    "uncore_imc_1": {"type": 911, **MEMORY_CONTROLLER},
}
SKYLAKE_SMT = {
    "cpu": {
        "type": 4,
        **INTEL_FORMATS,
        "format/any": "config:21",
        "events/topdown-total-slots": "event=0x3c,umask=0x0,any=1",
        "events/topdown-slots-issued": "event=0xe,umask=0x1",
        "events/topdown-slots-retired": "event=0xc2,umask=0x2",
        "events/topdown-fetch-bubbles": "event=0x9c,umask=0x1",
        "events/topdown-recovery-bubbles": "event=0xd,umask=0x1,any=1",
    }
}
AMD = {
    "cpu": {
        "type": 4,
        "format/event": "config:0-7,32-35",
        "format/umask": "config:8-15",
        "format/cmask": "config:24-31",
        "events/stalled-cycles-frontend": "event=0xa9",
    },
    "ibs_op": {"type": 920, "format/cnt_ctl": "config:19"},
}
HYBRID = {
    "cpu_core": {"type": 4, "cpus": "0", **INTEL_FORMATS, **SLOTS},
    "cpu_atom": {"type": 908, "cpus": "1", **INTEL_FORMATS, **ATOM_TOPDOWN},
}


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def sysfs(directory, pmus, cpus=None):
    """Writes a tree and returns the environment that selects it. `cpus` adds CPUs' files."""
    root = directory / "sysfs"
    for name, files in pmus.items():
        write_tree(root / "bus/event_source/devices" / name, files)
    write_tree(root / "devices/system/cpu", {"online": "0-1", "present": "0-1", **(cpus or {})})
    return {"SYSFS_PATH": root}
