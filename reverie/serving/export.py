"""The ONNX file: the step's graph, and what its numbers mean."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from reverie.dataset.values import DIGEST, digest
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import install_command
from reverie.runtime.writing import Kind, check_place, write
from reverie.serving.onnx_step import PolicyStep

FORMAT_VERSION, OPSET = 1, 18


def _is_exported(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        return False
    return {entry.key for entry in model.metadata_props} >= {"format_version", "levels", "spec"}


EXPORTED = Kind("a policy that Reverie exported", _is_exported)


def export_policy(policy: Policy, path: str | Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ReverieError(f"Exporting needs the extra onnx: `{install_command('onnx')}`.")
    if policy.agent.learner.plans:
        raise ReverieError("A policy that plans has no ONNX form. Use `reverie serve` or Policy.")
    check_place(Path(path), EXPORTED)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # should the exporter load onnxruntime
    step = PolicyStep(policy.agent).eval()
    # torch takes an axis of 0 or 1, or two of one size, to be fixed that way.
    inputs = step.examples(rows=3, slots=5)
    batch, slots = torch.export.Dim("batch"), torch.export.Dim("candidates")
    axes = {name: {0: batch} for name in inputs}
    if "candidates" in inputs:
        axes["legal"][1] = axes["candidates"][1] = slots
    with torch.no_grad(), _quietly():
        traced = torch.export.export(step, (inputs,), dynamic_shapes=(axes,), strict=False)
        program = torch.onnx.export(
            traced,
            input_names=list(inputs),
            output_names=step.outputs,
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    program.model.graph.metadata_props.clear()
    described = {key: json.dumps(value) for key, value in _metadata(policy).items()}
    program.model.metadata_props.update(described)
    write(Path(path), program.model_proto.SerializeToString(), EXPORTED)


def _metadata(policy: Policy) -> dict[str, Any]:
    spec = policy.spec
    actions, categories = spec.actions, [f for f in spec.features if f.kind == "categorical"]
    # Under a key of their own, so that a program that knows no digests fails, and pools no level.
    private = [each for each in categories if any(str(x).startswith(DIGEST) for x in each.levels)]
    metadata = {
        "format_version": FORMAT_VERSION,
        "feature_names": [feature.name for feature in spec.features],
        "levels": {each.name: each.levels for each in categories if each not in private},
        "needs_legal": policy.needs_legal,
        "spec": spec.model_dump(mode="json"),
    }
    if guard := policy.agent.guard:
        metadata |= {"guardrails": policy.guardrails, "time_unit": guard.unit}
    if private:
        metadata["level_digests"] = {each.name: [*map(digest, each.levels)] for each in private}
    if actions.kind == "discrete":
        labels = [actions.label(index) for index in range(actions.size)]
        metadata["action_labels"] = [each.tolist() for each in labels] if actions.grid else labels
    elif actions.kind == "parametric":
        metadata["action_features"] = actions.features
    return metadata


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on torch's own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
