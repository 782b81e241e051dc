"""``python -m thurstone_glm`` is the ``thurstone-glm`` command."""

from thurstone_glm.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
