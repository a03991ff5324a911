"""What the end-to-end tests stand on. The fixtures that hand it out are in conftest.py."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests" / "workloads"
SHARED = ROOT.parent / "shared"
NOBODY = 65534
