"""Your own algorithms, one to a file. Those in this folder are tracked by DVC."""
