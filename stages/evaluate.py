"""Returns and estimates on test episodes, the policy itself, and the closing summary."""

import textwrap
from pathlib import Path

from reverie.algos.registry import import_algorithms
from reverie.envs.simulator import EnvParams
from reverie.evaluation import for_review, records
from reverie.evaluation.appraisal import Seeds, appraise
from reverie.evaluation.cautions import warnings
from reverie.evaluation.latency import latency
from reverie.evaluation.params import EvaluateParams
from reverie.evaluation.recording import record_gif
from reverie.evaluation.rules import load_rules
from reverie.policy import Policy
from reverie.policy.provenance import Provenance
from reverie.reporting.summary import summary, timing_line
from reverie.runtime.settings import Finite
from reverie.runtime.tidying import tidy
from reverie.runtime.writing import OWN, write
from reverie.workspace.baseline import FETCHED, baseline_hash, fetch, folder_of
from stages import inputs
from stages.inputs import TRAINED
from stages.scratch import note_timings
from stages.stage import Stage, run, write_json

POLICY, RULES, LAST = Path("data/policy"), Path("rules.py"), TRAINED / "last"


def main(stage: Stage) -> None:
    import_algorithms(inputs.OWN_ALGORITHMS)
    params, training = stage.param("evaluate", EvaluateParams), inputs.load_outcome()
    kept, last = inputs.load_agent(TRAINED), inputs.load_agent(LAST) if LAST.exists() else None
    ensembles, baseline = inputs.load_ensembles(stage), folder_of(params.baseline)
    if (digest := baseline_hash(params.baseline)) and baseline == FETCHED:
        fetch(params.baseline, FETCHED)

    found = appraise(
        Seeds(kept, last, training["shipped"]),
        ensembles,
        params,
        view=inputs.open_simulator(stage, kept.spec),
        limits=stage.param("limits", dict[str, Finite]),
        rules=load_rules(params.rules or {}, RULES, ensembles.logs),
        baseline=Policy.load(baseline) if digest else None,
    )

    provenance = Provenance.of(ensembles.logs, dict(found.verdict.ceilings))
    policy = Policy(found.agent, provenance=provenance)
    policy.save(POLICY)
    if params.gif:
        env = stage.param("env", EnvParams)
        record_gif(stage.output / "episode.gif", policy.agent, env, stage.seed)
    metrics = records.metrics(found)
    if "baseline" in metrics:
        metrics["baseline"]["md5"] = digest
    metrics = stage.write_metrics(metrics, warnings(found, training))
    write_json(Path("metrics/answer.json"), tidy(for_review.headline(metrics)))
    write_json(stage.plots / "scores.json", tidy(for_review.grouped_scores(found)))
    stage.write_table("gain", for_review.gain_curve(found.verdict), ("gain", "likelihood"))
    reasons = {**found.reasons, "frontier": training.get("frontier")}
    write_json(stage.plots / "reasons.json", tidy(reasons))
    write_json(stage.output / "examples.json", tidy({"examples": found.examples}))
    stage.write_table("actions", found.action_shares)
    stage.write_table("estimators", records.estimator_rows(found), records.ESTIMATOR_COLUMNS)

    live = baseline if metrics.get("replace_baseline") == "no" else POLICY
    lines = [*summary(metrics, training), f'The policy to use is Policy.load("{live.as_posix()}").']
    write(stage.output / "summary.txt", "\n".join(lines) + "\n", OWN)
    # Times differ from run to run, so they stay out of what DVC tracks.
    timings = note_timings(TRAINED, act_seconds=latency(policy, ensembles.logs))
    lines.insert(-1, timing_line(timings["act_seconds"], timings.get("training_seconds")))
    print("", *(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines), "", sep="\n")


if __name__ == "__main__":
    run("evaluate", main)
