"""Building the programs that tests measure."""

import fcntl
import hashlib
import subprocess

from support import WORKLOADS


class Compiler:
    """Compiles each distinct program once into `cache`, which parallel workers share."""

    def __init__(self, cache, prefix=""):
        self.cache, self.prefix = cache, prefix

    def __call__(self, source, *flags, name=None, language="c"):
        """Returns the path of the program. Copy it before changing it.

        `source` is the name of a file in tests/workloads, or source text in `language` ("c" or
        "c++"). The program is called `name`, which defaults to the file's stem or "program".
        """
        flags = [str(flag) for flag in flags]
        key = hashlib.sha256(repr((self.prefix, source, flags, name, language)).encode())
        directory = self.cache / key.hexdigest()[:16]
        directory.mkdir(exist_ok=True)
        is_text = any(character.isspace() for character in source)
        if is_text:
            path = directory / f"{name or 'program'}.{'c' if language == 'c' else 'cc'}"
        else:
            path = WORKLOADS / source
        program = directory / (name or path.stem)
        driver = self.prefix + ("g++" if path.suffix == ".cc" else "gcc")
        with open(directory / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                if is_text:
                    path.write_text(source)
                subprocess.run([driver, path, "-o", program, *flags], cwd=directory, check=True)
        return program
