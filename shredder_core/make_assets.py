"""`python -m shredder_core.make_assets` rebuilds the embedded scenarios in `assets/`."""

from shredder_core.scenarios.embedded import main

if __name__ == "__main__":
    main()
