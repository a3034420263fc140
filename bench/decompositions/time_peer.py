"""Times the peers of the groups of decompositions.

    python3 time_peer.py cuda:0 SETTING

SETTING is made in peers.ts, as JSON. Each line of the input is a case, and is answered by a line
with its time. An empty case is answered with the peer's title.
"""

import importlib
import json
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent))
from contest import Contest


def main(device_id: str, setting_text: str) -> None:
    setting = json.loads(setting_text)
    module = "numpy_ways" if device_id == "cpu" else "gpu_ways"
    peer = importlib.import_module(module).Peer(device_id, setting)
    contest = Contest(peer.pass_of, setting["effort"])
    for line in sys.stdin:
        case = json.loads(line)
        answer = contest.fastest(peer.ways_of(case), case) if case else {"title": peer.title}
        peer.settle()  # After a fault this ends the process, which is of no more use.
        print("\n" + json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
