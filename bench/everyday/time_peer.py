"""Times the cases of the everyday groups in PyTorch, or in NumPy and SciPy, and prints lines of
JSON: one as each case starts, and one with its outcome.

    python3 time_peer.py cuda:0 SETTING CASE ...

SETTING is made in groups.ts and each CASE is a Case of suite.ts, both as JSON.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent))
from passes import clock_pass, median_milliseconds
from peer_jobs import INPUTS, Stream

Case = dict[str, Any]


def sample(answer: Any, most: int) -> list[float]:
    """The elements that `spread` of ../products/reference.ts chooses."""
    flat = answer.reshape(-1)
    count = min(len(flat), most)
    return flat[[i * (len(flat) - 1) // max(1, count - 1) for i in range(count)]].tolist()


def measure_job(case: Case, peer: Any, stream: Stream, setting: dict[str, Any]) -> dict[str, Any]:
    """The answer is of batchlin's own data, in float64. The timed runs use the peer's generator."""
    op, sizes = case["op"], case["sizes"]
    job = peer.jobs[op]
    inputs = INPUTS[op](sizes, stream.normal)
    answer = sample(job(*inputs, sizes, lambda shape: stream.normal(shape, 1)), setting["samples"])
    inputs = [peer.convert(x, case["dtype"]) for x in inputs]

    def call() -> None:
        job(*inputs, sizes, lambda shape: peer.normal(shape, case["dtype"]))
        peer.synchronize()

    milliseconds = median_milliseconds(clock_pass([call]), setting["efforts"]["job"])
    return {"microseconds": 1e3 * milliseconds, "answer": answer}


def measure_call(case: Case, peer: Any, setting: dict[str, Any]) -> dict[str, Any]:
    run = peer.pass_of(peer.call_of(case))
    return {"microseconds": 1e3 * median_milliseconds(run, setting["efforts"]["call"])}


def main(device_id: str, setting_text: str, *cases: str) -> None:
    setting = json.loads(setting_text)
    module = {"pytorch": "torch_peer", "numpy": "numpy_peer"}[setting["library"]]
    peer = importlib.import_module(module).Peer(device_id, setting)
    stream = Stream(peer)

    def report(text: str, **rest: Any) -> None:
        print(json.dumps({"title": peer.title, "job": text, **rest}, allow_nan=False), flush=True)

    for text in cases:
        report(text)
        case = json.loads(text)
        try:
            if case["op"] in INPUTS:
                report(text, outcome=measure_job(case, peer, stream, setting))
            else:
                stream.forget()
                report(text, outcome=measure_call(case, peer, setting))
        except Exception as error:  # Reported with the case, so that the others still run.
            report(text, outcome={"failure": str(error).partition("\n")[0] or repr(error)})
        peer.synchronize()  # After a fault this ends the process, which is of no more use.


if __name__ == "__main__":
    main(*sys.argv[1:])
