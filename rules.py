"""Your own rules. Name them under `evaluate.rules` in params.yaml to have them judged.

A rule takes a DataFrame and gives an action for each row. The frame holds the features under their
own names, and `step`, `previous_action` and `previous_reward`:

    import numpy as np

    def restock(rows):
        return np.where(rows.stock < 2, "large", "none")
"""
