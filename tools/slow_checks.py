"""Builds and installs tflite-py in other ways, and runs the tests on each.

It needs x86-64 Debian 12, python3.10 to python3.13 on the PATH, and these packages:

    qemu-user clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross

Run it with a Python that has the "test" and "build" extras.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ARM_PACKAGES = (
    "python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libpython3.11-dev libc6 libgcc-s1 libstdc++6 "
    "zlib1g libexpat1 libffi8 libssl3 libbz2-1.0 liblzma5"
)
PURE_WHEELS = "flatbuffers protobuf tabulate tqdm pytest"
LARGEST_WHEEL = 8_000_000
TESTS = "-m pytest -q"
# Emulation is slow, and these start whole processes or run no kernel of their own.
KERNEL_TESTS = f"{TESTS} " + " ".join(f"--ignore=tests/test_{x}.py" for x in ("cli", "drop_in", "programs", "schema"))
KERNEL_TESTS += " -k 'not forked_child'"  # qemu itself aborts when a forked child starts a thread
ARM_CPU = (
    "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"
)


class Setup(NamedTuple):
    """How to start a Python that imports one build, and what it runs."""

    title: str
    python: Path | str
    environment: dict[str, str]
    commands: Sequence[str] = (TESTS,)


class Machine(NamedTuple):
    debian: str
    qemu: str
    compiler: str
    family: str
    packages: str
    wheels: str


AARCH64 = Machine(
    "arm64", "aarch64", "aarch64-linux-gnu-gcc", "aarch64", "", "numpy ml_dtypes hypothesis ai-edge-litert==2.4.1"
)
# PyPI has neither numpy nor LiteRT for it.
ARMV7 = Machine("armhf", "arm", "arm-linux-gnueabihf-gcc", "arm", "python3-numpy libblas3 liblapack3 libgfortran5", "")


def run(*command: Path | str, cwd: Path = ROOT, **environment: str) -> None:
    subprocess.run(list(map(str, command)), check=True, cwd=cwd, env=os.environ | environment)


def build(folder: Path, *options: str, **environment: str) -> str:
    """Installs the package in a folder of its own, and returns that for PYTHONPATH."""
    site = folder / "site"
    places = f"-Dpython.platlibdir={site}", f"-Dpython.purelibdir={site}"
    run("meson", "setup", "--reconfigure", folder / "meson", *places, *options, cwd=ROOT, **environment)
    run("meson", "install", "--quiet", "-C", folder / "meson")
    return str(site)


def emulated_python(folder: Path, machine: Machine) -> Path:
    """A script that runs Debian's Python under qemu, with the test dependencies."""
    script, root, downloads = folder / "python", folder / "root", folder / "downloads"
    if script.exists():
        return script
    (downloads / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", f"-oAPT::Architecture={machine.debian}", f"-oAPT::Architectures={machine.debian}"]
    apt += [f"-oDir::State::Lists={downloads / 'lists'}", f"-oDir::Cache={downloads}"]
    run(*apt, "update")
    run(*apt, "download", *f"{ARM_PACKAGES} {machine.packages}".split(), cwd=downloads)
    for package in downloads.glob("*.deb"):
        run("dpkg", "-x", package, root)
    platforms = [f"--platform=manylinux_2_{minor}_{machine.family}" for minor in range(17, 37)]
    download = "-m", "pip", "download", "-q", "--only-binary=:all:", "--python-version=3.11"
    run(sys.executable, *download, *platforms, *f"{PURE_WHEELS} {machine.wheels}".split(), cwd=downloads)
    for wheel in downloads.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(root / "usr/lib/python3/dist-packages")
    # qemu looks under the root first. LiteRT crashes on the host's own description of its CPUs.
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(ARM_CPU.format(number) for number in range(os.cpu_count() or 1)))
    libraries = ":".join(str(path) for name in ("blas", "lapack") for path in root.glob(f"usr/lib/*/{name}"))
    qemu = [f"qemu-{machine.qemu}", "-L", str(root), "-E", f"LD_LIBRARY_PATH={libraries}", "-0", str(script)]
    command = shlex.join([*qemu, str(root / "usr/bin/python3.11")])
    script.write_text(f'#!/bin/sh\nPYTHONHOME={shlex.quote(str(root / "usr"))} exec {command} "$@"\n')
    script.chmod(0o755)
    return script


def cross_build(folder: Path, machine: Machine) -> tuple[Path, str]:
    python, cross_file = emulated_python(folder, machine), folder / "cross.ini"
    cross_file.write_text(
        f"[binaries]\nc = '{machine.compiler}'\npython = '{python}'\n"
        f"[built-in options]\nc_args = ['-idirafter', '{folder / 'root/usr/include'}']\n"
        f"[host_machine]\nsystem = 'linux'\ncpu_family = '{machine.family}'\ncpu = '{machine.family}'\n"
        "endian = 'little'\n"
    )
    return python, build(folder, f"--cross-file={cross_file}", "-Dpython.bytecompile=-1")


def arm(folder: Path) -> Iterator[Setup]:
    python, site = cross_build(folder, AARCH64)
    for cpu, isa in {"cortex-a53": "neon", "cortex-a76": "neondot"}.items():
        environment = {"PYTHONPATH": site, "QEMU_CPU": cpu, "TFLITE_PY_ISA": isa, "TFLITE_PY_EXAMPLES": "12"}
        yield Setup(f"{isa} on {cpu}", python, environment, [KERNEL_TESTS])


def armv7(folder: Path) -> Iterator[Setup]:
    python, site = cross_build(folder, ARMV7)
    commands = [f"{TESTS} --noconftest tests/test_custom.py tests/test_inference.py", "examples/forking_decoder.py"]
    yield Setup("portable on armv7", python, {"PYTHONPATH": site}, commands)


def sanitizers(folder: Path) -> Iterator[Setup]:
    site = build(folder, "-Db_sanitize=address,undefined", "-Doptimization=1", "-Dc_args=-fno-sanitize-recover=all")
    preload = [subprocess.getoutput(f"gcc -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    environment = {
        "PYTHONPATH": f"{site}:{ROOT / 'tools/guarded'}",
        "LD_PRELOAD": " ".join(preload),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=32",
    }
    # The guards make the arena larger than these expect.
    tests = f"{TESTS} -k 'not (bottleneck or memory_limit or test_inspect)'"
    yield Setup("AddressSanitizer and UBSan", sys.executable, environment, [tests, "tools/fuzz.py --count 20000"])


def installs(folder: Path) -> Iterator[Setup]:
    """Each Python gets another kind of install. What they build is the last commit."""
    shutil.rmtree(folder / "dist", ignore_errors=True)
    run(sys.executable, "-m", "build", "--no-isolation", "--sdist", "--outdir", folder / "dist")
    (sdist,), repository = (folder / "dist").glob("*.tar.gz"), f"git+{ROOT.as_uri()}"
    kinds: list[tuple[str, str | Path, str]] = [
        ("3.10", "wheel", "gcc"),
        ("3.11", repository, "clang"),
        ("3.12", sdist, "gcc"),
        ("3.13", "wheel", "clang"),
    ]
    for version, source, compiler in kinds:
        run(f"python{version}", "-m", "venv", "--clear", folder / version)
        python, title = folder / version / "bin/python", f"Python {version}, {compiler}, from {Path(source).name}"
        if source == "wheel":
            run(python, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder / version, sdist, cwd=ROOT, CC=compiler)
            (source,) = (folder / version).glob("*.whl")
            if source.stat().st_size > LARGEST_WHEEL:
                raise SystemExit(f"{source} has {source.stat().st_size:,} bytes")
        install, numpy = (python, "-m", "pip", "install", "-q"), "numpy<2" if version == "3.10" else "numpy"
        run(*install, source, numpy, CC=compiler)
        run(*install, "tflite-py[test]", numpy)
        for emulator in ([], ["qemu-x86_64", "-cpu", "Nehalem"]):
            # numpy 1.26's own BLAS misjudges the emulated CPU.
            example = ROOT / "examples/forking_decoder.py"
            run(*emulator, python, example, cwd=folder, PYTHONPATH="", OPENBLAS_CORETYPE="NEHALEM")
        yield Setup(title, python, {"PYTHONPATH": ""})


def soak(folder: Path) -> Iterator[Setup]:
    yield Setup("soak", sys.executable, {"PYTHONPATH": build(folder)}, ["tools/soak.py"])


def ray(folder: Path) -> Iterator[Setup]:
    run(sys.executable, "-m", "venv", "--clear", folder)
    run(folder / "bin/python", "-m", "pip", "install", "-q", f"{ROOT}[ray,test]")
    yield Setup("Ray", folder / "bin/python", {"PYTHONPATH": ""}, [f"{TESTS} tests/test_ray.py"])


CHECKS: dict[str, Callable[[Path], Iterator[Setup]]] = {
    check.__name__: check for check in (arm, armv7, sanitizers, installs, soak, ray)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="where builds and downloads are kept")
    parser.add_argument("--also", action="append", default=[], metavar="ARGUMENTS", help="more for each Python to run")
    options = parser.parse_args()
    passed = {}
    for name in options.only:
        for title, python, environment, usual in CHECKS[name](options.folder.resolve() / name):
            print(f"== {title}", flush=True)
            commands = [[str(python), *shlex.split(arguments)] for arguments in [*usual, *options.also]]
            statuses = [subprocess.call(each, cwd=ROOT, env=os.environ | environment) for each in commands]
            passed[title] = not any(statuses)
    print("\n".join(f"{'passed' if ok else 'FAILED'}: {title}" for title, ok in passed.items()))
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
