"""An earlier Reverie's dvc.yaml runs this folder."""

raise SystemExit("This dvc.yaml is of an earlier Reverie. Run `reverie refresh`.")
