"""The search for registers that a kernel's PTX may read before it writes them."""

import pytest

from gpu import registers

STORE = "st.global.u32 [%rd1], %r1;"


def kernel(body):
    start = "ld.param.u64 %rd1, [first]; mov.pred %p1, 0; mov.u32 %r9, 0;"
    return f".entry it(.param .u64 first)\n{{\n.reg .b32 %r<10>;\n{start}\n{body}\nret;\n}}\n"


@pytest.mark.parametrize(
    ("body", "is_found"),
    [
        (f"mov.u32 %r1, 1; {STORE}", False),
        (f"ld.global.v2.u32 {{%r2, %r1}}, [%rd1]; {STORE}", False),
        (f"@%p1 bra $L1; mov.u32 %r1, 1; bra.uni $L2;\n$L1:\nmov.u32 %r1, 2;\n$L2:\n{STORE}", False),
        (f"@%p1 bra $L1; ret;\n{STORE}\n$L1:\n", False),
        ("wgmma.mma_async.sync {%r1, %r2}, %rd1, %rd1, p;", False),
        (f"@%p1 bra $L1; ld.global.u32 %r1, [%rd1];\n$L1:\n{STORE}", True),
        (f"@!%p1 mov.u32 %r1, 1; {STORE}", True),
        ("$L1:\nadd.s32 %r1, %r1, 1; @%p1 bra $L1;", True),
        (f"bra.uni $L2;\n$L1:\n{STORE} ret;\n$L2:\nbra.uni $L1;", True),
        (f"$T:\n.branchtargets $L1, $L2; brx.idx %r9, $T;\n$L1:\nmov.u32 %r1, 1;\n$L2:\n{STORE}", True),
        (f"/*\nexit;\n*/ // mov.u32 %r1, 1;\n{STORE}", True),
        ("bar.sync %r1, 128;", True),
    ],
)
def test_every_path_is_followed(body, is_found):
    assert registers.unwritten(kernel(body)) == ({"%r1"} if is_found else set())


def test_a_cache_fails_by_its_worst_entry(tmp_path):
    verdicts = []
    for name, text in enumerate(["\x7fELF", kernel(""), kernel(STORE)]):
        (tmp_path / f"{name}.anydnn-kernel").write_bytes(b"\xff\0" + text.encode())
        verdicts.append((result := registers.check(tmp_path)).verdict)
    assert verdicts == ["skipped", "passed", "failed"]
    assert result.output.startswith("it may read %r1 unwritten")
