"""The figures and conclusions of the studies' sections on OpenVINO's own kernels."""

import pandas as pd

from workbench.present.figures import answers, style
from workbench.present.figures.softmax import group_sizes
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings


def softmax_conclusions(gains: pd.DataFrame, trials: pd.DataFrame) -> Findings:
    """Says what the attribute gains in `softmax_gpu_bf`, and whether another `LWS` beats the plugin's."""
    attribute = answers.answer(gains, "OpenVINO's softmax_gpu_bf", "the same without its reqd_work_group_size line")
    own = trials[(trials["LWS"] == trials["own_lws"]) & (trials["status"] == "ok")]
    sentence = f"Another LWS was shown to beat the plugin's own at {(~own['tie']).sum()} of {len(own)} shapes."
    if wrong := (trials["status"] != "ok").sum():
        sentence += f" {wrong} of the {len(trials)} sizes tried failed their check."
    return Findings((*attribute, sentence), table=attribute.table)


def softmax_sizes(trials: pd.DataFrame) -> style.Plot:
    """Draws time against `LWS`, with the plugin's choice marked."""
    return group_sizes(trials.assign(WG=trials["LWS"], upstream_wg=trials["own_lws"]).drop(columns="LWS"))


def fully_connected_conclusions(frame: pd.DataFrame) -> Findings:
    """Says how our kernel fares against `fully_connected_gpu_bf_tiled` at each N."""
    return answers.grouped_answer(frame, "n", "N", "our kernel's speed-up over OpenVINO's", "at N = {:,}")


def fully_connected_speedups(frame: pd.DataFrame) -> style.Plot:
    """Draws our kernel's speed-up at each N, with both times."""
    labels = [
        f"N = {row.n:,}: OpenVINO {style.duration(row.a_ms)}, ours {style.duration(row.b_ms)}"
        for row in frame.itertuples()
    ]
    finding = f"Our kernel, against OpenVINO's fully_connected_gpu_bf_tiled\n{tallies(frame)}"
    return speedups_plot(frame.assign(label=labels), "label", finding)
