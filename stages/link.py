"""Lets DVC see the simulator's package, and queued experiments the files that git ignores."""

from reverie.workspace.__main__ import main

if __name__ == "__main__":
    main()
