"""How `scripts/test gpu` judges what it runs, with shell commands in place of the tests."""

import pytest

from gpu import schedule, test

# Each process takes one case from the queue, which is its last argument, and fails if that is the second.
SHARED = """
echo >>"$1"
[ $(wc -l <"$1") = 2 ] && echo '0 passed, 1 failed' && exit 1
echo '1 passed, 0 failed, 2 skipped'
"""


def result_of(tmp_path, script, must_stop=False, **fields):
    tests = [test.Test("it", ["sh", "-c", script], **fields)]
    (result,) = schedule.results(tests, tmp_path, {}, 1, lambda: must_stop)
    return result


@pytest.mark.parametrize(
    ("script", "fields", "verdict", "reason"),
    [
        ("true", {}, "passed", ""),
        ("exit 3", {}, "failed", "its exit status is 3"),
        ("kill -SEGV $$", {}, "failed", "signal 11 ended it"),
        ("echo skipped: no USM; exit 77", {"skip_status": 77}, "skipped", "no USM"),
        ("echo x is passed over >&2", {"fails_on": ["is passed over"]}, "failed", "it printed 'is passed over'"),
        ("sleep 600", {"seconds": 0.1}, "failed", "it ran for over 0.1 s"),
        ("true", {"must_stop": True}, "failed", "the run was stopped"),
        ("echo 0 passed, 0 failed", {"is_shared": True}, "failed", "no case passed"),
    ],
)
def test_verdicts(tmp_path, script, fields, verdict, reason):
    result = result_of(tmp_path, script, **fields)
    assert (result.verdict, result.reason) == (verdict, reason)


def test_another_process_takes_over_a_queue_after_a_failure(tmp_path):
    (tmp_path / "it.queue").write_text("\n")
    result = result_of(tmp_path, SHARED, is_shared=True)
    assert (result.verdict, result.cases) == ("failed", {"passed": 1, "failed": 1, "skipped": 2})
