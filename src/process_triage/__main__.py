"""`python -m process_triage` is `pt`."""

from process_triage.cli.main import main

if __name__ == "__main__":
    main()
