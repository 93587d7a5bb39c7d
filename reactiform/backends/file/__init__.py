"""State and locks in a local folder.

<root>/<app>/head.json            which file holds which name: replacing it commits a save
<root>/<app>/000007-state.json    content, numbered after the head that brought it in
<root>/.locks/<app>/              the lock, which is no part of the state
"""

from reactiform.backends.file.backend import FileBackend

__all__ = ["FileBackend"]
