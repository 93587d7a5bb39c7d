"""State and its lock in one bucket, on conditional writes alone.

Content goes into objects that never change. Then one conditional put of the app's *head* commits it. The head also
holds the lease, so the write that takes the lock over is the one that fences the earlier holder.
"""

from reactiform.backends.s3.backend import S3Backend

__all__ = ["S3Backend"]
