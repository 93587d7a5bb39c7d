import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        # `python -m` puts the working directory first, and what a program can import must not depend on that.
        del sys.path[0]

    from reactiform.cli import main

    main()
