"""The `completion` command."""

import sys
from typing import Literal

from reactiform.cli.commands import cli

# The generated script only defines its function. This makes it work both from a file named _reactiform and sourced.
_ZSH_ENTRY = """
if [[ $funcstack[1] == _reactiform ]]; then
  _cyclopts_reactiform "$@"
else
  compdef _cyclopts_reactiform reactiform
fi
"""


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands in a shell.

    To try it in bash or zsh: `source <(reactiform completion SHELL)`
    """
    sys.stdout.write(cli.generate_completion(shell=shell) + _ZSH_ENTRY * (shell == "zsh"))
