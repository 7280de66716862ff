import re


def test_training_reaches_97_percent_on_held_out_digits(python):
    finished = python("examples/train.py")
    assert finished.returncode == 0, finished.stderr
    (accuracy,) = re.findall(r"held-out images: ([\d.]+)%", finished.stdout)
    assert float(accuracy) >= 97
