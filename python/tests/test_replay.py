import re
from dataclasses import replace

import pytest

from anydnn import Error
from anydnn._command.replay import replay
from anydnn._command.replay.log import read_log
from anydnn._command.replay.work import rebuild

MATMUL = "cpu,matmul,brg:avx2,undef,src:f32::blocked:ab::f0 wei:f32:a:blocked:BA16a64b::f0 dst:f32::blocked:ab::f0,,,"
GOOD = f"onednn_verbose,v1,primitive,exec,{MATMUL}64x32:32x16,0.5"


def table(output):
    """The rows, each as a dictionary by heading."""
    headings, *rows = (re.split(r" {2,}", line.strip()) for line in output.split("\n\n")[1].splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def replayed(capsys, tmp_path, *lines):
    (tmp_path / "log").write_text("\n".join(lines))
    return replay(str(tmp_path / "log"), 0), *capsys.readouterr()


@pytest.fixture(scope="module")
def program(python):
    """A run of every primitive, with its log."""
    finished = python("-m", "pytest", "-qs", "-pno:cacheprovider", "python/tests/test_primitives.py", ONEDNN_VERBOSE=1)
    assert finished.returncode == 0
    return finished


def test_a_replay_of_every_primitive_logs_what_it_was_given(python, program):
    finished = python("-m", "anydnn", "replay", "-", stdin=program.stdout, ONEDNN_VERBOSE=1)
    assert finished.returncode == 0, finished.stderr
    given, again = (read_log(each.stdout.splitlines()).problems for each in (program, finished))
    assert len({problem.kind for problem in given}) == 18
    assert set(again) == {replace(each, engine=each.transfer or "gpu") for each in given}
    count = program.stdout.count(",exec,")
    assert f"Replayed {count} of {count} executions" in finished.stdout


def test_a_last_group_of_scales_may_be_short(capsys, tmp_path):
    matmul = MATMUL.replace("wei:f32:a:blocked:BA16a64b", "wei:s8::blocked:ab").removesuffix(",,")
    line = f"onednn_verbose,v1,primitive,exec,{matmul}attr-scales:wei:3:f32:32x1,,4x70:70x64,0.5"
    _, output, errors = replayed(capsys, tmp_path, line)
    assert "Replayed 1 of 1 executions" in output, errors


def test_dispatch_lines_in_a_log_are_passed_by(python):
    log = python("-m", "anydnn", "replay", "-", stdin=GOOD, ONEDNN_VERBOSE="all,debuginfo=1").stdout
    for verdict in ("chosen at", "offered at", "declined:"):
        assert re.search(f"create:dispatch,matmul,64x32:32x16,1,[^,]+,{verdict}", log)
    finished = python("-m", "anydnn", "replay", "-", stdin=log)
    assert finished.returncode == 0, finished.stderr
    count = log.count(",exec,")
    assert count and f"Replayed {count} of {count} executions" in finished.stdout


def test_a_damaged_line_gives_a_primitive_or_a_cause(stream, program, rng, scale):
    lines = [re.findall(r"\d+|[a-z]+|.", line) for line in program.stdout.splitlines() if ",exec," in line]
    odd = ["", "", "0", "1", "-1", "13", str(2**31), str(2**63), "9" * 5000, "1e999", "nan", "*", "\0", "٣", "any"]
    made = 0
    for _ in range(count := 1000 * scale):
        words = list(rng.choice(lines))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(12, len(words) + 12) % len(words)
            words[start : start + rng.choice([0, 1, 1, 1, 4])] = [rng.choice(rng.choice([odd, words]))]
        for problem in read_log(["".join(words)]).problems:
            try:
                rebuild(stream.engine, problem)
                made += 1
            except (Error, ValueError, OverflowError) as error:
                assert "internal error" not in str(error), problem
    assert made > count / 10


def test_the_table_counts_calls_and_is_sorted_by_time(capsys, tmp_path):
    once = GOOD.replace("ab::f0,,,", "ab::f0,attr-scratchpad:user,,").replace(",0.5", ",2")
    is_whole, output, _ = replayed(capsys, tmp_path, "Epoch 1", once, *[GOOD] * 1000)
    assert is_whole
    many, one = table(output)
    assert [many[key] for key in ("Calls", "Line", "Logged ms")] == ["1000", "3", "0.5000"]
    assert [one[key] for key in ("Calls", "Line", "Primitive")] == ["1", "2", "matmul f32 64x32:32x16"]
    assert many["Kernel"].startswith("ocl:")
    total = float(many["Total ms"])
    assert total == pytest.approx(1000 * float(many["Each ms"]), abs=0.06)
    assert float(many["Rate"].removesuffix(" GFLOP/s")) == pytest.approx(2 * 64 * 32 * 16 / total / 1e3, 1e-3, 0.06)
    assert output.endswith("502.000 ms in the log\n")


@pytest.mark.parametrize(
    "line",
    [
        GOOD.replace("v1,", "v1,1700000000000.123456,"),
        GOOD.replace("v1,", ""),
        GOOD.replace("v1,primitive,", "1700000000000.123456,"),
        f"[1,0]<stdout>: 40%|####  | {GOOD}\r",
        f"\ufeff\x1b[0m{GOOD}  ",
        GOOD.replace("exec", "\x1b[01;31m\x1b[Kexec\x1b[m\x1b[K"),
        GOOD.replace(" ", "\xa0"),
        GOOD.replace("0.5", "0,5"),
        GOOD.replace("0.5", "5.0E-01"),
    ],
)
def test_the_forms_of_a_line(line):
    assert read_log([line]) == read_log([GOOD])


@pytest.mark.parametrize("time", ["1,234.5", "0.\uff15"])
def test_a_time_is_not_read_in_part(time):
    log = read_log([GOOD.replace("0.5", time)])
    assert not log.problems and list(log.unreadable.values()) == [[1]]


def test_the_zeros_that_a_log_leaves_out_are_not_given_defaults(python):
    line = GOOD.replace(",,,", ",attr-post-ops:eltwise_swish+eltwise_hardswish:0.25,,")
    finished = python("-m", "anydnn", "replay", "-", stdin=line, ONEDNN_VERBOSE=1)
    (again,) = read_log(finished.stdout.splitlines()).problems
    assert again.attributes == "attr-post-ops:eltwise_swish+eltwise_hardswish:0.25"


def test_the_softmax_of_onednns_own_attention(python):
    line = (
        "onednn_verbose,v1,primitive,exec,gpu:0,softmax,ocl:ref,forward_inference,"
        "src:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,,alg:softmax_accurate_inf_as_zero axis:1,4x8,0.5"
    )
    finished = python("-m", "anydnn", "replay", "-", stdin=line, ONEDNN_VERBOSE=1)
    (again,) = read_log(finished.stdout.splitlines()).problems
    assert again.word("alg") == "softmax_accurate_inf_as_zero"


def test_the_tensors_of_older_releases():
    (new,) = read_log([GOOD]).problems
    for older in (GOOD.replace(":f32", "_f32"), GOOD.replace(":f32", "_f32").replace("::f0", ":f0")):
        (problem,) = read_log([older]).problems
        assert problem.tensors() == new.tensors()


def test_a_line_that_cannot_run_is_reported_and_the_others_run(capsys, tmp_path):
    faults = [
        (GOOD[:-8], "cut short"),
        (GOOD.replace(",", ";"), "plain commas"),
        (GOOD.replace("primitive", "ukernel"), "ukernel API"),
        (GOOD.replace("matmul", "magic"), "'magic' is not a primitive"),
        (GOOD.replace(":32x16", ""), "2 shapes"),
        (GOOD.replace("64x32", "64y32"), "'64y32' is not a shape"),
        (GOOD.replace("64x32", "64x31"), "matmul: .*31"),
        (GOOD.replace("64x32", f"{2**70}x32"), "64-bit"),
        (GOOD.replace("64x32", f"{2**40}x32"), r"2\^40 elements"),
        (GOOD.replace("64x32", f"{2**34}x32"), "bytes"),
        (GOOD.replace("src:f32", "src:f33"), "'f33' is not a data type"),
        (GOOD.replace("src:f32::blocked:ab", "src:f32::sparse:csr"), "src is sparse"),
        (GOOD.replace("dst:", "out:"), "no tensor dst"),
        (GOOD.replace(",,,", ",attr-magic:1,,"), "attr-magic:1: it is not known"),
        (GOOD.replace(",,,", ",attr-post-ops:binary_add,,"), "binary_add: it has too few"),
    ]
    is_whole, output, errors = replayed(capsys, tmp_path, *(line for line, _ in faults), GOOD)
    assert not is_whole
    assert f"Replayed 1 of {len(faults) + 1} executions" in output
    for number, (error, (_, cause)) in enumerate(zip(errors.splitlines(), faults, strict=True), 1):
        assert re.match(f"line {number}: .*{cause}", error)


def test_a_log_without_executions_is_refused(capsys, tmp_path):
    with pytest.raises(ValueError, match="ONEDNN_VERBOSE=1"):
        replayed(capsys, tmp_path, GOOD.replace("exec", "create:cache_miss"))
