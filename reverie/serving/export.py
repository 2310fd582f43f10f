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

from reverie.dataset.spec import Spec
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import install_command
from reverie.serving.onnx_step import PolicyStep

FORMAT_VERSION, OPSET = 1, 18


def export_policy(policy: Policy, path: str | Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ReverieError(f"Exporting needs the extra onnx: `{install_command('onnx')}`.")
    if policy.agent.learner.plans:
        raise ReverieError("A policy that plans has no ONNX form. Use `reverie serve` or Policy.")
    path = Path(path)
    if path.is_dir():
        raise ReverieError(f"{path} is a folder. Name a file, such as {path / 'policy.onnx'}.")
    path.parent.mkdir(parents=True, exist_ok=True)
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
    described = {key: json.dumps(value) for key, value in _metadata(policy.spec).items()}
    program.model.metadata_props.update(described)
    draft = path.with_name(f"{path.name}.draft")
    try:
        draft.write_bytes(program.model_proto.SerializeToString())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _metadata(spec: Spec) -> dict[str, Any]:
    actions, categories = spec.actions, [f for f in spec.features if f.kind == "categorical"]
    metadata = {
        "format_version": FORMAT_VERSION,
        "feature_names": [feature.name for feature in spec.features],
        "levels": {feature.name: feature.levels for feature in categories},
        "spec": spec.model_dump(mode="json"),
    }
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
