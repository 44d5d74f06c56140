"""A follow-up turn in a kernel, checkpoint included, beside the bare CLI. Exits with 1 on a miss.

Usage: bench_turns.py [PROVIDER...]
"""

import sys

from bare import conversation
from measure import Row, race, report, timed
from rig import ANSWER, LAST, PROVIDERS, rigged

ROUNDS = 11


def follow_up(rig, provider):
    def ours(number):
        rig.model.script(ANSWER)
        assert LAST in kernel.run(f"%%agent\nSay more, {number}").text

    def bare(number):
        rig.model.script(ANSWER)
        assert LAST in str(turn(f"Say more, {number}"))

    driver = rig.model.driver(provider)
    with conversation(driver) as turn, rig.warm_kernel(provider) as kernel:
        turn("Get ready")
        mine, limit = race(ROUNDS, timed(ours), timed(bare))
    return Row(f"Follow-up turn, {driver.spec.title}", mine, "ms", "the bare CLI", limit).adds(most=70)


if __name__ == "__main__":
    providers = sys.argv[1:] or PROVIDERS
    with rigged(*providers) as rig:
        sys.exit(report(follow_up(rig, provider) for provider in providers))
