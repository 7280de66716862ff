"""Lines that are not those of oneDNN 3's public primitives, or that have been through other hands."""

import json
import re

import pytest

from anydnn._command.replay import replay
from anydnn._command.replay.attention import attention_of
from anydnn._command.replay.log import read_log
from anydnn._command.replay.work import REFUSALS, rebuild

EXEC = "onednn_verbose,v1,primitive,exec,"
ELU = f"{EXEC}cpu,eltwise,jit:avx2,forward_inference,data:f32::blocked:a::f0,,alg:eltwise_elu alpha:0.5 beta:0,64,0.25"
GEMM = f"{EXEC}cpu,gemm_api,,undef,src_{{}}::blocked:ba:f0 wei_{{}}::blocked:ab:f0 dst_{{}}::blocked:ab:f0,{{}},,4x6:6x8,0.5"
SDPA = (
    f"{EXEC}gpu:0,sdpa,ocl:micro:reusable,undef,query:f16::blocked:acbd::f0 key:{{0}}::blocked:abdc::f0"
    " val:{0}::blocked:abcd::f0 {1}dst:f16::blocked:abcd::f0,{2},{3},1x4x3x16:1x2x16x24:1x2x24x16,0.5"
)
SDP = (
    "onednn_verbose,v1,graph,exec,gpu,100007,sdp,qk;scaled;weights;out,,in0_f16:0:strided:undef:1x2x3x16:96s48s16s1"
    " in1_f16:1:strided:undef:1x2x24x16:768s384s16s1 in2_f16:3:strided:constant:1:1 {}"
    "in4_f16:8:strided:undef:1x2x24x16:768s384s16s1 out0_f16:9:strided:undef:1x2x3x16:96s48s16s1,fpm:strict,{},dnnl_backend,0.5"
)
FUSED = (
    "onednn_verbose,graph,exec,cpu,100001,unary_post_ops,elu,,in0_f32:0:strided:undef:64:1"
    " out0_f32:1:strided:undef:64:1,fpm:strict,dnnl_backend,0.3"
)
PARTITION = f"{EXEC}gpu,partition,ocl:map,undef,src:f32::blocked:a::f0 dst:f32::blocked:a::f0,,ops:Clamp{{}},8:8,0.5"
CLAMP = " fpm:strict in:0:f32:variable:8:1 out:1:f32:undef:8:any op:clamp:0:1:max=0.5:min=-inf"
ATTENTIONS = [
    SDP.format("", "scratchpad:0,sdp_primitive_kernel_t"),
    SDPA.format("f16", "", "", "alg:softmax_accurate_inf_as_zero msk:causal_bottom_right scl:div:f32:host"),
    SDPA.format(
        "s8", "msk:f16::blocked:abcd::f0 ", "attr-scales:kq:11:f16+vs:7:f16 attr-zero-points:kq:11:s8", "msk:1d"
    ),
]


def replayed(capsys, tmp_path, *lines):
    (tmp_path / "log").write_text("\n".join(lines))
    return replay(str(tmp_path / "log"), 0), *capsys.readouterr()


def graph(line):
    (problem,) = read_log([line]).problems
    return attention_of(problem)


@pytest.mark.parametrize(
    "line",
    [
        f"[node3:04121] [1,12]<stdout>:{ELU}",
        f"2031-02-03 04:05:06,789 INFO {ELU}",
        f"tests/test_model.py::test_it[1,2] {ELU}PASSED",
        f"\x1b[36mtrainer-1  |\x1b[0m {ELU}\x1b[?25h",
        json.dumps({"log": f"\x1b[0m{ELU}\n", "stream": "stdout", "time": "2031-02-03T04:05:06.7Z"}),
        ELU.replace(".", ","),
        ELU.replace("0.25", "0,25"),
        ELU.replace("alpha:0.5", "alpha:0,5"),
        ELU.replace("v1,", "v1,1930000000000,123456,"),
        ELU.replace("onednn_verbose,v1,primitive", "dnnl_verbose"),
    ],
)
def test_wrappers_and_locales(line):
    assert read_log([line]).problems == read_log([ELU]).problems


def test_decimal_commas_in_every_field():
    line = f"{EXEC}cpu,lrn,x,forward_inference,,attr-post-ops:eltwise_linear:0.5:-1.5e-05+sum:0.5,k:1.5,mb1ic8ls5beta0.75,0.5"
    (problem,) = (log := read_log([line.replace(".", ",")])).problems
    assert log == read_log([line]) and problem.shape.endswith("beta0.75")


def test_other_lines_about_an_execution_are_passed_by():
    others = [ELU.replace("exec,", "exec:start,").removesuffix(",0.25"), f"{EXEC[:-1]}:check,primitive,unused argument"]
    assert read_log([ELU, *others]) == read_log([ELU])


def test_gemm_api_is_the_matmul_of_that_call(python):
    lines = [
        GEMM.format("f32", "f32", "f32", "lda:5 ldb:9 attr-scales:src:common:2.5 attr-post-ops:sum:0.5 "),
        GEMM.format("u8", "s8", "s32", "").replace(",,,", ",,"),
    ]
    finished = python("-m", "anydnn", "replay", "-", stdin="\n".join(lines), ONEDNN_VERBOSE=1)
    real, integer = read_log(finished.stdout.splitlines()).problems
    assert [real.tensor(label).strides for label in ("src", "wei")] == [(1, 5), (9, 1)]
    assert real.attributes == "attr-scales:src0:0:f32:host_scalar attr-post-ops:sum:0.5"
    assert [tensor.dtype for tensor in integer.tensors()] == ["u8", "s8", "s32", "s32"]


def test_attention_runs_as_attention(python):
    finished = python("-m", "anydnn", "replay", "-", stdin="\n".join(ATTENTIONS), ONEDNN_VERBOSE=1)
    assert finished.returncode == 0, finished.stderr
    ran = read_log(finished.stdout.splitlines()).problems
    assert ["attention:" in calls.implementation for calls in ran.values()] == [True] * 3
    plain, causal, quantized = ran
    # Query heads in groups; the keys, the queries and the fill of a mask at the bottom right.
    assert causal.words("in")[0].endswith(":1x2x2x3x16:192x32x16x64x1")
    assert [word.split(":")[1] for word in causal.words("scalar")][1:] == ["18", "3", "ff800000"]
    assert "mode=inf_as_zero" in causal.auxiliary
    assert quantized.auxiliary.count("group_shape=1+1+1+1+16") == 2
    assert plain.word("ops") == "MatMul+Multiply+SoftMax+MatMul"


def test_attention_from_its_tensors_alone():
    masked = graph(SDP.format("in3_f16:5:strided:undef:1x1x3x24:72s72s24s1 ", "larger_partition_kernel_t"))
    assert [op.kind for op in masked.ops] == ["matmul", "multiply", "add", "softmax", "matmul"]
    assert masked.multiply_adds == 2 * 2 * 3 * 24 * 16
    tensors = "src:f32::blocked:ab::f0 " * 2 + "src:f32::host_scalar:::f0 " * 2 + "src:f32::blocked:ab::f0"
    ops = "ops:MatMul+Multiply+GenIndex+GenIndex+GreaterEqual+Select+SoftMax+MatMul"
    older = graph(f"{EXEC}gpu,partition,ocl:x,undef,{tensors} dst:f32::blocked:ab::f0,,{ops},3x8:8x5:1:1:5x4:3x4,0.5")
    assert "select" in [op.kind for op in older.ops] and older.multiply_adds == 3 * 5 * (8 + 4)


def test_a_partition_of_onednns_is_counted_once():
    sdp = SDP.format("", "sdp_primitive_kernel_t")
    log = read_log([ELU, FUSED, ATTENTIONS[1], sdp, ELU, sdp, PARTITION.replace("Clamp", "constants").format("")])
    assert [(problem.kind, calls.numbers) for problem, calls in log.problems.items()] == [
        ("eltwise", [1, 5]),
        ("sdpa", [3]),
        ("sdp", [6]),
    ]
    assert (log.repeats, log.unreadable) == ([2, 4, 7], {})


def test_a_partition_that_cannot_be_rebuilt_has_its_cause(capsys, tmp_path):
    faults = [
        (FUSED, "does not log the ops of a unary_post_ops partition"),
        (SDP.format("", "x").replace("in1_f16", "in1_s8"), "not those of plain attention"),
        (PARTITION.format(""), "lacks the partition's graph: set ONEDNN_VERBOSE before"),
        (PARTITION.format(CLAMP.replace("0:1:max", "0:2:max")), "names a tensor that the line lacks"),
        (PARTITION.format(CLAMP.replace("0.5", "high")), "cannot read the op clamp"),
        (ATTENTIONS[1].replace("undef", "backward"), "backward pass of sdpa"),
    ]
    _, output, errors = replayed(capsys, tmp_path, *(line for line, _ in faults), PARTITION.format(CLAMP))
    assert f"Replayed 1 of {len(faults) + 1} executions" in output
    for number, (error, (_, cause)) in enumerate(zip(errors.splitlines(), faults, strict=True), 1):
        assert re.match(f"line {number}: .*{cause}", error)


@pytest.mark.parametrize(
    "lines, version",
    [
        (["onednn_verbose,info,oneDNN v2.7.3 (commit 0)", ELU.replace(",,", ",attr-zero-points:src:0:3,")], "2.7"),
        ([ELU.replace(",,", ",attr-oscale:2,")], "2 or older"),
        (["mkldnn_verbose,exec,eltwise,jit:avx2,forward_training,fdata:nChw8c fdiff:undef,,mb1,0.5"], "2 or older"),
    ],
)
def test_an_old_log_that_cannot_be_read_says_so(capsys, tmp_path, lines, version):
    is_whole, _, errors = replayed(capsys, tmp_path, *lines)
    assert not is_whole and errors.splitlines()[-1].startswith(f"This log is from oneDNN {version}: ")


def test_a_damaged_line_gives_work_or_a_cause(stream, rng, scale):
    lines = [*ATTENTIONS, PARTITION.format(f"{CLAMP} scalar:1024:1"), GEMM.format("f32", "f32", "f32", "lda:5 ")]
    odd = ["", "", "0", "1", "-1", "13", str(2**63), "*", "any", "x", ":", " "]
    made = 0
    for _ in range(count := 500 * scale):
        words = re.findall(r"\d+|[a-z]+|.", rng.choice(lines))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(12, len(words))
            words[start : start + rng.choice([0, 1, 1, 4])] = [rng.choice(rng.choice([odd, words]))]
        for problem in read_log(["".join(words)]).problems:
            try:
                rebuild(stream.engine, problem)
                made += 1
            except REFUSALS as error:
                assert "internal error" not in str(error), problem
    assert made > count / 10
