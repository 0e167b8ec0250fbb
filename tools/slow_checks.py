"""Builds tflite-py in other ways and runs the tests on each. It needs x86-64 Debian 12 and these packages:

    qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross libsimde-dev clang

and python3.10 and python3.13 on the PATH. Run it with a Python that has the "test" and "build" extras.
"""

import argparse
import os
import shlex
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ARM_PACKAGES = (
    "python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libpython3.11-dev libc6 libgcc-s1 libstdc++6 "
    "zlib1g libexpat1 libffi8 libssl3 libbz2-1.0 liblzma5"
)
ARM_WHEELS = (
    "numpy flatbuffers ml_dtypes protobuf tabulate tqdm pillow matplotlib pytest hypothesis ai-edge-litert==2.4.1 "
    "soundfile soxr pymicro-wakeword"
)
ARM_PLATFORMS = [f"manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
ARM_CPU = (
    "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"
)


class Setup(NamedTuple):
    """How to start a Python that imports one build."""

    title: str
    python: Path | str
    environment: dict[str, str]


def run(*command: Path | str, cwd: Path = ROOT, **environment: str) -> None:
    subprocess.run(list(map(str, command)), check=True, cwd=cwd, env=os.environ | environment)


def build(folder: Path, *options: str, **environment: str) -> str:
    """Installs the package in a folder of its own, and returns that for PYTHONPATH."""
    site = folder / "site"
    places = f"-Dpython.platlibdir={site}", f"-Dpython.purelibdir={site}"
    run("meson", "setup", "--reconfigure", folder / "meson", *places, *options, cwd=ROOT, **environment)
    run("meson", "install", "--quiet", "-C", folder / "meson")
    return str(site)


def arm_python(folder: Path) -> Path:
    """A script that runs Debian's aarch64 Python under qemu, with the test dependencies."""
    script, root, downloads = folder / "python", folder / "root", folder / "downloads"
    if script.exists():
        return script
    (downloads / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
    apt += [f"-oDir::State::Lists={downloads / 'lists'}", f"-oDir::Cache={downloads}"]
    run(*apt, "update")
    run(*apt, "download", *ARM_PACKAGES.split(), cwd=downloads)
    for package in downloads.glob("*.deb"):
        run("dpkg", "-x", package, root)
    platforms = [f"--platform={name}" for name in ARM_PLATFORMS]
    download = "-m", "pip", "download", "-q", "--only-binary=:all:", "--python-version=3.11"
    run(sys.executable, *download, *platforms, *ARM_WHEELS.split(), cwd=downloads)
    for wheel in downloads.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(root / "usr/lib/python3/dist-packages")
    # qemu looks under the root first. LiteRT crashes on the host's own description of its CPUs.
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(ARM_CPU.format(number) for number in range(os.cpu_count() or 1)))
    command = shlex.join(["qemu-aarch64", "-L", str(root), "-0", str(script), str(root / "usr/bin/python3.11")])
    script.write_text(f'#!/bin/sh\nPYTHONHOME={shlex.quote(str(root / "usr"))} exec {command} "$@"\n')
    script.chmod(0o755)
    return script


def arm(folder: Path) -> Iterator[Setup]:
    python, cross_file = arm_python(folder), folder / "cross.ini"
    cross_file.write_text(
        f"[binaries]\nc = 'aarch64-linux-gnu-gcc'\npython = '{python}'\n"
        f"[built-in options]\nc_args = ['-idirafter', '{folder / 'root/usr/include'}']\n"
        "[host_machine]\nsystem = 'linux'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\nendian = 'little'\n"
    )
    site = build(folder, f"--cross-file={cross_file}", "-Dpython.bytecompile=-1")
    for cpu, isa in {"cortex-a53": "neon", "cortex-a76": "neondot"}.items():
        yield Setup(f"{isa} on {cpu}", python, {"PYTHONPATH": site, "QEMU_CPU": cpu, "TFLITE_PY_ISA": isa})


def avx512(folder: Path) -> Iterator[Setup]:
    """SIMDe stands in for the intrinsics, so this runs on any x86-64 CPU."""
    flags = f"-Davx512_flags=-I{ROOT / 'tools/emulated_avx512'},-O1,-Wno-psabi"
    site = build(folder, flags, "-Dc_args=-D'__builtin_cpu_supports(feature)=1'")
    yield Setup("avx512, emulated", sys.executable, {"PYTHONPATH": site, "TFLITE_PY_ISA": "avx512"})


def sanitizers(folder: Path) -> Iterator[Setup]:
    site = build(folder, "-Db_sanitize=address,undefined", "-Doptimization=1", "-Dc_args=-fno-sanitize-recover=all")
    preload = [subprocess.getoutput(f"gcc -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    options = "detect_leaks=0:allocator_may_return_null=1"
    environment = {"PYTHONPATH": site, "LD_PRELOAD": " ".join(preload), "ASAN_OPTIONS": options}
    yield Setup("AddressSanitizer and UBSan", sys.executable, environment)


def clang(folder: Path) -> Iterator[Setup]:
    yield Setup("clang", sys.executable, {"PYTHONPATH": build(folder, CC="clang")})


def pythons(folder: Path) -> Iterator[Setup]:
    for version, numpy in {"3.10": "numpy==1.26.*", "3.13": "numpy"}.items():
        run(f"python{version}", "-m", "venv", "--clear", folder / version)
        python = folder / version / "bin/python"
        run(python, "-m", "pip", "install", "-q", f"{ROOT}[test]", numpy)
        yield Setup(f"Python {version} with {numpy}", python, {"PYTHONPATH": ""})


CHECKS: dict[str, Callable[[Path], Iterator[Setup]]] = {
    check.__name__: check for check in (arm, avx512, sanitizers, clang, pythons)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="where builds and downloads are kept")
    parser.add_argument(
        "--run", action="append", metavar="ARGUMENTS", help="what each Python runs (default: the tests)"
    )
    options = parser.parse_args()
    passed = {}
    for name in options.only:
        for title, python, environment in CHECKS[name](options.folder.resolve() / name):
            print(f"== {title}", flush=True)
            commands = [[str(python), *shlex.split(arguments)] for arguments in options.run or ["-m pytest -q"]]
            statuses = [subprocess.call(each, cwd=ROOT, env=os.environ | environment) for each in commands]
            passed[title] = not any(statuses)
    print("\n".join(f"{'passed' if ok else 'FAILED'}: {title}" for title, ok in passed.items()))
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
