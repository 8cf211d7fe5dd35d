"""Builds the C files beside it, and empty twins of the other libraries that the provider loads."""

import re
import shutil
import subprocess
from pathlib import Path

_HERE = Path(__file__).parent
_LIBRARIES = {
    "libcudart.so.13": r"_*cuda[A-Z]\w+",
    "libcuda.so.1": r"cu[A-Z]\w+",
    "libcublasLt.so.13": r"cublasLt\w+",
    "libcublas.so.13": r"cublas(?!Lt)[A-Z]\w+",
    "libcurand.so.10": r"curand[A-Z]\w+",
    "libcudnn.so.9": r"cudnn[A-Z]\w+",
}


def build(venv, folder):
    """A process runs on the null driver with `folder` on LD_LIBRARY_PATH and PYTHONPATH."""
    [provider] = venv.glob("lib/*/site-packages/onnxruntime/capi/*providers_cuda.so")
    imported = subprocess.check_output(["nm", "--dynamic", "--undefined-only", provider])
    # cuDNN's functions are looked up at run time, so they show only as strings.
    looked_up = re.findall(rb"cudnn\w+", provider.read_bytes())
    names = set(map(bytes.decode, re.findall(rb"\w+", imported) + looked_up))
    for library, pattern in _LIBRARIES.items():
        stubs = folder / f"{library}.c"
        stubs.write_text(
            "".join(
                f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n"
                for name in sorted(names)
                if re.fullmatch(pattern, name)
            )
        )
        sources = [stubs, *_HERE.glob(f"{library.split('.')[0]}.c")]
        linking = f"-Wl,-soname,{library},--default-symver"
        subprocess.run(
            ["cc", "-shared", "-fPIC", linking, "-o", folder / library, *sources], check=True
        )
    (folder / "cuda/bindings").mkdir(parents=True)
    (folder / "cuda/__init__.py").touch()
    shutil.copy(_HERE / "bindings.py", folder / "cuda/bindings/runtime.py")
