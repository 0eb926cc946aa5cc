"""The demo's traffic, and its running commentary."""

import contextlib
import json
import time
from collections import deque
from typing import Any

import httpx
import numpy as np

from livectr.errors import LivectrError
from livectr_service.config import Config
from livectr_service.sending import sender
from livectr_service.simulator.feed import DEMO, feed
from livectr_service.simulator.traffic import Simulator

_RATE = 5000
_EXAMPLE = {"features": {"site": "site-0", "ad": "ad-999", "device": "device-1"}}


def show(url: str) -> None:
    config = Config.model_construct()
    with httpx.Client(base_url=url, trust_env=False) as api, sender(config, url) as send:
        while _report(api).get("version", "0-0") == "0-0":
            time.sleep(0.2)
        print(
            f"\nWatch livectr learn at {url}\n\nIts API is described at {url}/docs. Try:\n\n"
            f"  curl {url}/v1/predict -d '{json.dumps(_EXAMPLE)}'\n\n"
            f"It is learning {_RATE:,} simulated events a second. Every {DEMO.drift_every // _RATE} seconds the "
            "simulated world changes, and the models have to recover.\n"
            "Below is each model's recent log loss, and that of the true probabilities. Ctrl-C stops.\n\n"
            f"{'events':>10} {'lr':>7} {'poly2':>7} {'fm':>7} {'blend':>7} {'true':>7}",
            flush=True,
        )
        truth, due = deque[float](maxlen=config.recent_events), time.monotonic() + 1
        with contextlib.suppress(LivectrError):  # The API goes away first when the demo is stopped.
            for traffic in feed(send, Simulator(DEMO, seed=0), _RATE):
                truth.extend(-np.log(np.where(traffic.labels, traffic.probabilities, 1 - traffic.probabilities)))
                if traffic.start and not traffic.start % DEMO.drift_every:
                    print("The simulated world has just changed.", flush=True)
                if time.monotonic() >= due and (report := _report(api)).get("events_learned"):
                    due = time.monotonic() + 2
                    losses = [*(model["recent"]["log_loss"] for model in report["models"].values()), np.mean(truth)]
                    print(f"{report['events_learned']:>10,}", *(f"{loss:7.4f}" for loss in losses), flush=True)


def _report(api: httpx.Client) -> dict[str, Any]:
    try:
        report: dict[str, Any] = api.get("/v1/model").json()
    except httpx.TransportError:
        return {}
    return report
