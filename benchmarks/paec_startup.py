"""What opening a store and translating one sentence adds to loading the model, in new processes.

python benchmarks/paec_startup.py STORE
"""

import statistics
import subprocess
import sys
import time

from paec_stores import MODEL

PROGRAMS = {
    "transformers, loading": "from transformers import AutoModelForSeq2SeqLM as M;"
    "from transformers import AutoTokenizer as T;"
    f"M.from_pretrained({MODEL!r}, local_files_only=True);"
    f"T.from_pretrained({MODEL!r}, local_files_only=True)",
    "PAEC, loading": "from paec._hosts import ModelSpec, load_host;"
    f"load_host(ModelSpec({MODEL!r}, 'transformers', 'en', 'de'), None)",
    "PAEC, a sentence with auto": "import sys, paec;"
    "paec.Translator(sys.argv[1]).translate('This Decision shall apply to all imports.')",
}


def main() -> None:
    seconds: dict[str, list[float]] = {name: [] for name in PROGRAMS}
    for _ in range(3):
        for name, program in PROGRAMS.items():
            began = time.perf_counter()
            command = [sys.executable, "-c", f"{program}; import os; os._exit(0)", sys.argv[1]]
            subprocess.run(command, check=True, capture_output=True)
            seconds[name].append(time.perf_counter() - began)
    for name, times in seconds.items():
        print(f"| {name} | {statistics.median(times):.2f} s |")


if __name__ == "__main__":
    main()
