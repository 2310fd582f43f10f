"""Returns and estimates on test episodes, the policy itself, and the closing summary."""

import hashlib
import json
import textwrap
from dataclasses import replace
from pathlib import Path

from reverie.algos.registry import import_algorithms
from reverie.algos.storage import load_learner
from reverie.envs.simulator import EnvParams
from reverie.evaluation.appraisal import Appraisal
from reverie.evaluation.assessment import Baseline
from reverie.evaluation.latency import latency
from reverie.evaluation.params import EvaluateParams
from reverie.evaluation.recording import record_gif
from reverie.evaluation.rules import load_rules
from reverie.evaluation.summary import summary, timing_line, warnings
from reverie.nets.device import prepare_device
from reverie.ope.verdict import check_limits
from reverie.policy import Policy
from reverie.policy.agent import Agent
from reverie.policy.provenance import Provenance
from stages.inputs import (
    OWN_ALGORITHMS,
    TRAINED,
    is_filled,
    load_ensembles,
    load_senses,
    open_simulator,
)
from stages.scratch import note_timings
from stages.stage import Stage, run, tidy, write_json

POLICY, RULES = Path("data/policy"), Path("rules.py")


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params = stage.param("evaluate", EvaluateParams)
    prepare_device("cpu")
    folder, ensembles = Path(params.baseline), load_ensembles(stage)
    logs, training = ensembles.logs, json.loads((TRAINED / "outcome.json").read_bytes())
    agent, last = Agent(*load_senses(), load_learner(TRAINED)), TRAINED / "last"
    limits = check_limits(stage.limits, logs)
    appraisal = Appraisal(
        seeds=agent,
        last=replace(agent, learner=load_learner(last)) if last.exists() else None,
        best=training["shipped"],
        ensembles=ensembles,
        view=open_simulator(stage, agent.spec),
        params=params,
        limits=limits,
        rules=load_rules(params.rules or {}, RULES, logs),
        baseline=Baseline.of(Policy.load(folder), logs) if is_filled(folder) else None,
    )
    shipped, assessment, (reasons, examples) = (
        appraisal.shipped,
        appraisal.assessment,
        appraisal.reasons,
    )
    if params.gif:
        record_gif(stage.output / "episode.gif", shipped, stage.param("env", EnvParams), stage.seed)
    Policy(shipped, provenance=Provenance.of(logs, limits)).save(POLICY)
    metrics = assessment.metrics()
    if appraisal.baseline is not None:
        metrics["baseline"]["md5"] = policy_hash(folder)
    stage.write_metrics(metrics, warnings(assessment, training))
    write_json(stage.plots / "reasons.json", tidy(reasons | {"frontier": training.get("frontier")}))
    write_json(stage.output / "examples.json", tidy({"examples": examples}))
    stage.write_table("actions", assessment.action_shares)
    stage.write_table(
        "estimators",
        assessment.estimator_rows(),
        ["estimator", "value", "ci_low", "ci_high", "note"],
    )
    lines = [*summary(assessment, training), f'The policy is in {POLICY}: Policy.load("{POLICY}").']
    (stage.output / "summary.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    # Times differ from run to run, so they stay out of what DVC tracks.
    timings = note_timings(TRAINED, act_seconds=latency(Policy(shipped), logs))
    lines.insert(-1, timing_line(timings["act_seconds"], timings.get("training_seconds")))
    print("", *(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines), "", sep="\n")


def policy_hash(folder: Path) -> str:
    """What dvc.lock said of these files as `data/policy`: `reverie report` knows them by it."""
    listing = [
        {"md5": _md5(file.read_bytes()), "relpath": file.name}
        for file in sorted(folder.iterdir())
        if file.suffix in (".json", ".safetensors")
    ]
    return f"{_md5(json.dumps(listing).encode())}.dir"


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


if __name__ == "__main__":
    run("evaluate", main)
