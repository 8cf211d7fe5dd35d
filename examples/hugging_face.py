"""Guards a Hugging Face classifier, and checks posts with no PyTorch in this process.

    python examples/hugging_face.py unitary/toxic-bert --texts traffic.txt --block toxic < posts.txt

Its arguments go to `clozeguard protect`, which runs only the first time.
"""

import subprocess
import sys
from pathlib import Path

from clozeguard import Detector

BUNDLE = Path("my-bundle")

if not (BUNDLE / "report.json").exists():
    protect = [sys.executable, "-m", "clozeguard", "protect", *sys.argv[1:], "-o", str(BUNDLE)]
    subprocess.run(protect, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)

with Detector.load(BUNDLE) as guard:
    for result in guard.detect_stream(map(str.strip, sys.stdin)):
        print(result.verdict, result.label, ascii(result.repaired_text))
