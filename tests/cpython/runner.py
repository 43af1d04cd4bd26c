"""Runs one module of CPython's test suite: `runner.py MODULE RESULTS.json`.

After each test it calls `checkpoint`, and notes the stack that this call really had.
"""

import json
import sys
import unittest

stacks = []


def checkpoint():
    frame, names = sys._getframe(), []
    while not names or names[0] != "<module>":
        names.insert(0, frame.f_code.co_name)
        frame = frame.f_back
    stacks.append(names)


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.ran = []

    def stopTest(self, test):
        super().stopTest(test)
        self.ran.append(test.id())
        checkpoint()


if __name__ == "__main__":
    module, path = sys.argv[1:]
    result = Result()
    unittest.defaultTestLoader.loadTestsFromName(f"test.{module}").run(result)
    outcomes = dict.fromkeys(result.ran, "passed")
    outcomes |= {test.id(): "skipped" for test, _ in result.skipped}
    failures = {test.id(): text for test, text in result.failures + result.errors}
    outcomes |= dict.fromkeys(failures, "failed")
    with open(path, "w") as file:
        json.dump({"outcomes": outcomes, "failures": failures, "stacks": stacks}, file)
