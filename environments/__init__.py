"""Your own environments. Those in this folder are tracked by DVC."""
