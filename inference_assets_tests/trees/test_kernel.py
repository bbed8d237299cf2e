import re

import pytest

from inference_assets.trees.kernel.curves import emit_curves
from inference_assets.trees.kernel.leaves import register_pairs
from inference_assets.trees.kernel.narrow import emit_narrow
from inference_assets.trees.kernel.sweep import emit_sweep
from inference_assets.trees.kernel.target import Target, assembly, target_named
from inference_assets.trees.kernel.walk import emit_keys, emit_walk

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX512 = Target(X86, "skylake-avx512", "+avx2,+avx512f,+avx512bw")


@pytest.mark.parametrize(
    ("target", "compare"),
    [
        (AVX512, r"vpcmp\w+b\s.*%zmm"),
        (Target(X86, "haswell", "+avx2"), r"vpcmpgtb\s.*%ymm"),
        (Target(X86, "", ""), r"\spcmpgtb\s.*%xmm"),
        (Target(ARM, "", "+neon"), r"cmgt\s+v\d+\.16b"),
    ],
    ids=["avx512", "avx2", "sse2", "neon"],
)
@pytest.mark.parametrize("in_float32", [False, True])
def test_every_kernel_compiles_and_the_sweep_compares_vectors(target, compare, in_float32):
    variant = target, in_float32, True, register_pairs(target, in_float32, 31), 2 * in_float32
    assert re.search(compare, assembly(emit_sweep(*variant), target))
    walk = emit_walk(target, in_float32, True)
    for code in (emit_narrow(target), emit_keys(target), walk, emit_curves(*variant)):
        # Nothing links against a runtime library, so a call would crash a worker.
        assert not re.search(r"^\s+(callq?|blr?)\s", assembly(code, target), re.MULTILINE)


def test_avx512_finds_leaves_by_permutes():
    code = emit_sweep(AVX512, False, False, register_pairs(AVX512, False, 31), 0)
    assert re.search(r"vperm[it]2pd", assembly(code, AVX512))


def test_vbmi_moves_a_row_by_a_lookup():
    target = Target(X86, "icelake-server", f"{AVX512.features},+avx512vbmi")
    code = emit_sweep(target, False, False, register_pairs(target, False, 31), 0)
    assert "vpermb" in assembly(code, target)


def test_an_unknown_cpu_name_is_refused():
    with pytest.raises(ValueError, match="must be host, avx2 or generic"):
        target_named("pentium")
