"""The CPU to compile for, and the compiler. Machine code never leaves the process."""

import ctypes
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from inference_assets.trees.kernel.code import Code

CPU_VARIABLE = "INFERENCE_ASSETS_CPU"
_X86_LEVELS = {"generic": "", "avx2": "+avx2,+bmi,+bmi2,+popcnt"}
_compiling = threading.Lock()


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def tile_rows(self) -> int:
        """Rows swept at once: eight registers of state, enough to hide a compare's latency."""
        return 8 * self.vector_bytes


def current_target() -> Target:
    """This CPU, or the subset of it that the environment asks for."""
    return target_named(os.environ.get(CPU_VARIABLE) or "host")


@cache
def target_named(name: str) -> Target:
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    # Without the list, a CPU's name could promise features that a hypervisor has turned off.
    host = Target(triple, llvm.get_host_cpu_name() if features else "", features)
    if name == "host":
        return host
    if name not in _X86_LEVELS:
        raise ValueError(f"{CPU_VARIABLE} must be host, avx2 or generic, not {name!r}")
    wanted = _X86_LEVELS[name]
    if not all(host.has(feature[1:]) for feature in wanted.split(",") if feature):
        raise ValueError(f"{CPU_VARIABLE} is {name}, which this CPU does not support")
    return Target(triple, "", wanted)


def machine_code(code: Code, target: Target) -> Callable[..., None]:
    """A function that takes integers and addresses, and releases the GIL while it runs."""
    with _compiling:
        jit = llvm.create_mcjit_compiler(*_optimized(code, target))
        jit.finalize_object()
        address = jit.get_function_address("kernel")
    kinds = [ctypes.c_void_p if is_array else ctypes.c_int64 for is_array in code.is_array]
    function: Any = ctypes.CFUNCTYPE(None, *kinds)(address)
    function.jit = jit  # owns the memory that the code is in
    return function


def assembly(code: Code, target: Target) -> str:
    with _compiling:
        module, machine = _optimized(code, target)
        return str(machine.emit_assembly(module))


def _optimized(code: Code, target: Target) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )
    module = llvm.parse_assembly(str(code.module))
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # The kernels come vectorized and unrolled; LLVM's own attempts add slow gathers.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module, machine
